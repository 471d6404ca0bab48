# shellcheck shell=bash
# Completion for cstrace. Commands, options and their choices are read from --help, so they are never out of date.

_cstrace() {
    local program=${1/#\~\//$HOME/} current=$2 previous=$3 help kind words=''
    COMPREPLY=()
    if ((COMP_CWORD == 1)); then
        words=$("$program" --help 2>/dev/null | sed -n 's/^  \([a-z][a-z]*\) .*/\1/p')
    elif [[ " ${COMP_WORDS[*]:0:COMP_CWORD} " == *' -- '* ]]; then
        [[ $previous != -- || $current == */* ]] || mapfile -t COMPREPLY < <(compgen -c -- "$current")
        return
    else
        help=$("$program" "${COMP_WORDS[1]}" --help 2>/dev/null)
        # An option's line is as in "  -o,--output FILE   Write here".
        kind=$(awk -v option="$previous" \
            '/^  -[^ ]* [^ ]/ && index("," $1 ",", "," option ",") { print $2 }' <<<"$help")
        case $kind in
        [a-z]*'|'*) words=${kind//|/ } ;;
        EVENT*) words=$("$program" stat --list 2>/dev/null | cut -d ' ' -f 1) ;;
        '') [[ $current != -* ]] || words=$(awk '/^  -/ { gsub(",", " ", $1); print $1 }' <<<"$help") ;;
        esac
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

# With no words of our own, file names are offered.
complete -o default -F _cstrace cstrace
