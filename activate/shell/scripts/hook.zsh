_gpuenv_hook() {
  if [[ -d $PWD ]]; then eval "$(@GPUENV@ hook zsh --prompt)"; fi
}
typeset -ga precmd_functions chpwd_functions
precmd_functions=(_gpuenv_hook ${precmd_functions:#_gpuenv_hook})
chpwd_functions=(_gpuenv_hook ${chpwd_functions:#_gpuenv_hook})
