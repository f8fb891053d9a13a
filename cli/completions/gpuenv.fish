# Completion of gpuenv for fish. gpuenv itself names the candidates, below a line that gives their kind.
function __gpuenv_complete
    set -l before (commandline -opc)
    set -l word (commandline -ct)
    set -l lines (command $before[1] completion --candidates -- $before[2..] "$word" 2>/dev/null)
    set -l option (string match -r -- '^--[^=]*=' "$word"; or echo '')
    set -l value (string replace -r -- '^--[^=]*=' '' "$word")
    switch "$lines[1]"
        case files
            printf '%s\n' $option(__fish_complete_path "$value")
        case folders
            printf '%s\n' $option(__fish_complete_directories "$value")
        case 'command *'
            set -l first (math (string split ' ' $lines[1])[2] + 1)
            complete -C (string join ' ' -- (string escape -- $before[$first..]) "$word")
        case '*'
            printf '%s\n' $option$lines[2..]
    end
end
complete -c gpuenv -f -a '(__gpuenv_complete)'
