# The public packages.
sabotage "a prefix's passing over dead letters" consume.go 's/isPrefix && !o.IncludeDeadLetters/isPrefix \&\& false/' TestGroupsOnOnePrefixPassOverDeadLetters ./tests/integration
sabotage "the refusal of AfterName across groups" list.go 's/case s.after != "": \/\/ a page/case false: \/\/ a page/' TestPagingThatWouldSkipItemsIsRefused ./tests/integration
sabotage "the refusal of another store's cursor" batch.go 's/if b.store == nil ||/if true ||/' TestBatchRefusesAnotherStoresCursor ./tests/integration
