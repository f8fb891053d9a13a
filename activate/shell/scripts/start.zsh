if (( ${+_gpuenv_zdotdir} )); then ZDOTDIR=$_gpuenv_zdotdir; else unset ZDOTDIR; fi
unset _gpuenv_zdotdir
if [[ -f ${ZDOTDIR:-$HOME}/.zshrc ]]; then source "${ZDOTDIR:-$HOME}/.zshrc"; fi
eval "$(@GPUENV@ env --again --shell zsh)"
