# Themes rewrite PS1 at every prompt, so the mark is put back after them.
_gpuenv_mark() {
  if [[ -n ${_gpuenv_marked-} ]]; then PS1=${PS1/"$_gpuenv_marked"/}; fi
  typeset -g _gpuenv_marked=${GPUENV_PROMPT:+"($GPUENV_PROMPT) "}
  PS1=$_gpuenv_marked$PS1
}
typeset -ga precmd_functions
precmd_functions=(${precmd_functions:#_gpuenv_mark} _gpuenv_mark)
