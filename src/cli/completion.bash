# shellcheck shell=bash
# Bash completion for baton. The program lists the candidates; where it has none, bash offers files.

_baton() {
  local program=${1/#\~\//$HOME/}
  mapfile -t COMPREPLY < <("$program" --complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
  if [[ ${#COMPREPLY[@]} == 1 && ${COMPREPLY[0]} == *= ]]; then compopt -o nospace; fi
}

complete -o default -F _baton baton
