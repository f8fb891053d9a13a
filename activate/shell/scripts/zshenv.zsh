# ZDOTDIR names gpuenv's folder only while zsh looks for its next file.
typeset _gpuenv_folder=$ZDOTDIR
if (( ${+_GPUENV_ZDOTDIR} )); then ZDOTDIR=$_GPUENV_ZDOTDIR; else unset ZDOTDIR; fi
unset _GPUENV_ZDOTDIR
if [[ -f ${ZDOTDIR:-$HOME}/.zshenv ]]; then source "${ZDOTDIR:-$HOME}/.zshenv"; fi
if [[ -o interactive && -o rcs ]]; then
  if (( ${+ZDOTDIR} )); then typeset _gpuenv_zdotdir=$ZDOTDIR; fi
  ZDOTDIR=$_gpuenv_folder
else
  eval "$(@GPUENV@ env --again --shell zsh)"
fi
unset _gpuenv_folder
