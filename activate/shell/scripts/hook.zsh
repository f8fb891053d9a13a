_gpuenv_hook() {
  eval "$(@GPUENV@ hook zsh --prompt)"
}
typeset -ga precmd_functions chpwd_functions
precmd_functions=(_gpuenv_hook ${precmd_functions:#_gpuenv_hook})
chpwd_functions=(_gpuenv_hook ${chpwd_functions:#_gpuenv_hook})
