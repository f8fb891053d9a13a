# Themes rewrite PS1 at every prompt, so the mark is put back after them.
_gpuenv_mark() {
  local -i previous=$?
  if [[ -n ${_gpuenv_marked-} ]]; then PS1=${PS1/"$_gpuenv_marked"/}; fi
  _gpuenv_marked=${GPUENV_PROMPT:+"($GPUENV_PROMPT) "}
  PS1=$_gpuenv_marked${PS1-}
  return $previous
}
if [[ ${PROMPT_COMMAND[*]-} != *_gpuenv_mark* ]]; then
  if [[ $(declare -p PROMPT_COMMAND 2>/dev/null) == 'declare -a'* ]]; then
    PROMPT_COMMAND+=(_gpuenv_mark)
  else
    PROMPT_COMMAND=${PROMPT_COMMAND:+$PROMPT_COMMAND$'\n'}_gpuenv_mark
  fi
  export -n PROMPT_COMMAND PS1 # a child shell would not have the function
fi
