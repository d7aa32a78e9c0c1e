# The codec for short messages.
sabotage "the refusal of a table that does not gain" internal/base/symbols/train.go 's/if size > 0.9\*/if size > 9*/' TestNoTableWhereItWouldNotGain ./internal/base/symbols
sabotage "the order of a stored table's symbols" internal/base/symbols/table.go 's/suffix\[0\] <= symbol\[shared\]/false/' TestParseRefusesBadBytes ./internal/base/symbols
