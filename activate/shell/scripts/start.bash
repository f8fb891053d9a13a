if [[ -f ~/.bashrc ]]; then . ~/.bashrc; fi
eval "$(@GPUENV@ env --again --shell bash)"
