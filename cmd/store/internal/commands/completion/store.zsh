#compdef store
# Completion of the store command in zsh. After compinit, load it with: source <(store completion zsh)
_store() {
	local -a reply
	reply=("${(@f)$(store __complete "${(j: :)words[1,CURRENT-1]} $QIPREFIX$PREFIX" 2>/dev/null)}")
	if [[ $reply[1] == paths ]]; then
		compset -P '--*='
		_files
	else
		compadd -- "${(@)reply[2,-1]}"
	fi
}
if [[ $funcstack[1] == _store ]]; then _store "$@"; else compdef _store store; fi
