_gpuenv_hook() {
  local -i previous=$?
  if [[ -d $PWD ]]; then eval "$(GPUENV_SEEN=${_gpuenv_seen-} @GPUENV@ hook bash --prompt)"; fi
  return $previous
}
if [[ ${PROMPT_COMMAND[*]-} != *_gpuenv_hook* ]]; then
  PROMPT_COMMAND=_gpuenv_hook${PROMPT_COMMAND:+$'\n'$PROMPT_COMMAND}
fi
