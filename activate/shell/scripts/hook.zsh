typeset -g _gpuenv_seen=${_gpuenv_seen-}
_gpuenv_hook() {
  if [[ -d $PWD ]]; then eval "$(GPUENV_SEEN=${_gpuenv_seen-} @GPUENV@ hook zsh --prompt)"; fi
}
typeset -ga precmd_functions chpwd_functions
precmd_functions=(_gpuenv_hook ${precmd_functions:#_gpuenv_hook})
chpwd_functions=(_gpuenv_hook ${chpwd_functions:#_gpuenv_hook})
