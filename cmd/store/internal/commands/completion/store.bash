# Completion of the store command in bash. Load it with: eval "$(store completion bash)"
_store() {
	local kind word
	COMPREPLY=()
	{
		IFS= read -r kind
		while IFS= read -r word; do COMPREPLY+=("$word"); done
	} < <(store __complete "${COMP_LINE:0:COMP_POINT}" "$2" 2>/dev/null)
	if [[ $kind == paths ]]; then compopt -o default 2>/dev/null; fi
}
complete -F _store store
