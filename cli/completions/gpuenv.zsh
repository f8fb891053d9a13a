#compdef gpuenv
# Completion of gpuenv for zsh. gpuenv itself names the candidates, below a line that gives their kind.
_gpuenv() {
	local -a lines
	lines=("${(@f)$(${words[1]} completion --candidates -- "${(@Q)words[2,CURRENT]}" 2>/dev/null)}")
	compset -P '--*='
	case $lines[1] in
	files) _files ;;
	folders) _files -/ ;;
	command*)
		local -i offset=${lines[1]#command }
		shift offset words
		((CURRENT -= offset))
		_normal
		;;
	*)
		shift lines
		lines=("${(@)lines/$'\t'/:}")
		_describe gpuenv lines
		;;
	esac
}
if [[ $funcstack[1] == _gpuenv ]]; then _gpuenv "$@"; else compdef _gpuenv gpuenv; fi
