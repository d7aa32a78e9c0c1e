# Dedupe keys beside a leap of the clock and beside damage.
sabotage "the horizon of the keys from after a leap" internal/engine/command/horizon.go 's/leap != 0 && time/false \&\& time/' TestALongerWindowDuringAHoldKeepsEachKeyAsItWas ./internal/engine
sabotage "the start of a dedupe horizon" internal/engine/command/horizon.go 's/h.from <= since && //' TestALongerWindowDuringAHoldKeepsEachKeyAsItWas ./internal/engine
sabotage "keeping the horizon from before a leap" internal/engine/command/horizon.go 's/h.from <= earlier.from && //' TestALongerWindowDuringAHoldKeepsEachKeyAsItWas ./internal/engine
