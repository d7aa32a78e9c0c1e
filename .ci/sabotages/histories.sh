# The histories of a backup in a bucket.
archive=internal/maintenance/archive
sabotage "the wait for a rival history to begin" $archive/plan.go 's/br.first > at ||/false ||/' TestOneWriteToACopyDoesNotReplaceAStoreThatGoesOn ./$archive
