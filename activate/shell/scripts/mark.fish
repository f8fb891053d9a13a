# The prompt is wrapped at its first showing, when every theme has defined its own.
function _gpuenv_mark --on-event fish_prompt
    functions -q _gpuenv_own_prompt; and return
    functions -q fish_prompt; or return
    functions -c fish_prompt _gpuenv_own_prompt
    function _gpuenv_return
        return $argv[1]
    end
    function fish_prompt
        set -l previous $status
        test -n "$GPUENV_PROMPT"; and printf '(%s) ' $GPUENV_PROMPT
        _gpuenv_return $previous
        _gpuenv_own_prompt
    end
end
