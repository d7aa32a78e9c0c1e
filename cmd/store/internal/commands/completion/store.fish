# Completion of the store command in fish. Load it with: store completion fish | source
function __store_complete
    set -l reply (store __complete (commandline -cp | string collect) 2>/dev/null)
    if test "$reply[1]" = paths
        set -l token (commandline -ct)
        set -l flag (string match -r -- '^--[^=]*=' "$token"; or echo)
        printf '%s\n' "$flag"(__fish_complete_path (string replace -r -- '^--[^=]*=' '' "$token"))
    else if set -q reply[2]
        printf '%s\n' $reply[2..-1]
    end
end
complete -c store -f -a '(__store_complete)'
