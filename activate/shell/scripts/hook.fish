function _gpuenv_hook --on-event fish_prompt --on-variable PWD
    status is-command-substitution; and return
    test -d $PWD; or return
    set -lx GPUENV_SEEN "$_gpuenv_seen"
    @GPUENV@ hook fish --prompt | source
end
