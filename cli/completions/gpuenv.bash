# Completion of gpuenv for bash. gpuenv itself names the candidates, below a line that gives their kind.
_gpuenv() {
	local word=${COMP_WORDS[COMP_CWORD]} kind offset line
	[[ $word == = ]] && word=
	COMPREPLY=()
	{
		read -r kind offset
		while IFS= read -r line; do COMPREPLY+=("${line%%$'\t'*}"); done
	} < <("$1" completion --candidates -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
	case $kind in
	files) compopt -o default ;;
	folders) compopt -o dirnames ;;
	command)
		if declare -F _command_offset >/dev/null; then
			_command_offset "$offset"
		else
			compopt -o default
			((offset == COMP_CWORD)) && while IFS= read -r line; do COMPREPLY+=("$line"); done < <(compgen -c -- "$word")
		fi
		;;
	esac
	return 0
}
complete -F _gpuenv gpuenv
