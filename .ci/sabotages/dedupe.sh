# Dedupe keys beside a leap of the clock and beside damage.
sabotage "the horizon of the keys from after a leap" internal/engine/command/horizon.go 's/leap != 0 && time/false \&\& time/' TestALongerWindowDuringAHoldKeepsEachKeyAsItWas ./internal/engine
sabotage "the start of a dedupe horizon" internal/engine/command/horizon.go 's/h.from <= since && //' TestALongerWindowDuringAHoldKeepsEachKeyAsItWas ./internal/engine
sabotage "keeping the horizon from before a leap" internal/engine/command/horizon.go 's/h.from <= earlier.from && //' TestALongerWindowDuringAHoldKeepsEachKeyAsItWas ./internal/engine
sabotage "passing over a damaged record that is dead" internal/engine/command/lookup.go 's/return true, b.damageIfAlive(.*/return true, err/' TestADamagedReceiptRefusesRetriesUntilItIsGone ./tests/integration
sabotage "the refusal of a retry whose message is damaged" internal/engine/command/lookup.go 's/case err != nil, queue == "":/case true:/' TestADamagedMessageRefusesRetriesUntilItIsGone ./tests/integration
