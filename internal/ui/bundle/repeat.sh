#!/bin/sh
# Builds both sides of each boundary in the report, and prints the expected and the actual verdict.
#
#   sh repeat.sh          every side
#   sh repeat.sh 2 3      these sides, with their output
#   sh repeat.sh --list   the sides, and the variables that name the compilers
#   sh repeat.sh --yes    every side, even if this machine cannot prevent a build from modifying your files
#
# "bad" means that the failure reproduces, and "good" that it does not. "other" means a different failure.
# The exit code is 0 if every side is as expected, 1 if one is not, and 2 if one was skipped for a missing compiler.

bundle=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd) || exit 2
work=$(mktemp -d) && work=$(cd "$work" && pwd -P) || exit 2
trap 'rm -rf "$work"' EXIT
trap 'exit 130' INT TERM
t=$work/tree stdout=$work/stdout log=$work/log
export bundle t stdout LC_ALL=C
isolation='' consent=''
[ "${1-}" != --yes ] || { consent=y && shift; }
chosen=$* differing=0 skipped=0 built=0 measured=0

# locate VARIABLE program|directory DESCRIPTION CANDIDATE... sets VARIABLE, if unset, to the first
# candidate that exists.
locate() {
  variable=$1 path_type=$2 what=$3 found=''
  shift 3
  eval "given=\${$variable-}"
  [ -z "$given" ] || set -- "$given"
  for candidate; do
    if [ "$path_type" = directory ]; then
      case $candidate in /*) ;; *) candidate=$PWD/$candidate ;; esac
      [ -d "$candidate" ] && found=$candidate && break
    elif program=$(command -v -- "$candidate") && [ -f "$program" ] && [ -x "$program" ]; then
      case $program in /*) found=$program ;; *) found=$PWD/$program ;; esac
      break
    fi
  done
  # An empty value would resolve the programs of a missing directory against /.
  export "$variable=${found:-/missing}"
  eval "what_$variable=\$what"
  [ "$chosen" != --list ] || printf '%s=%s  # %s\n' "$variable" "$found" "$what"
}

# With this script, unshare runs a command for which every mount is read-only, other than the directory $0.
read_only='mount --bind "$0" "$0" || exit
  while read -r _ point _; do
    point=$(printf %b "$point")
    case $point in "$0" | /proc | /proc/* | /dev/pts) continue ;; esac
    mount -o remount,bind,ro "$point" 2>/dev/null || [ ! -x "$point" ] || [ ! -w "$point" ] || exit
  done <<END
$(cat /proc/self/mounts)
END
  case $0 in /dev/shm/*) ;; *) mount -t tmpfs tmpfs /dev/shm 2>/dev/null ;; esac
  cd "$PWD" && exec "$@"'

# choose_isolation selects a method that prevents writes outside $work. If none works, it requires the user's consent.
choose_isolation() {
  [ -z "$isolation" ] || return 0
  if unshare -rm sh -c "$read_only" "$work" true 2>/dev/null; then
    isolation=unshare
  elif rbisect isolate --writable "$work" true </dev/null 2>/dev/null; then
    isolation=rbisect
  else
    isolation=none
    printf '\nThis machine cannot isolate the build, which could change your files through an absolute path.\n' >&2
    [ -n "$consent" ] || [ ! -t 0 ] || { printf 'Continue? [y/N] ' >&2 && read -r consent; }
    case $consent in [yY]*) ;; *) echo 'To build anyway, run sh repeat.sh --yes' >&2 && exit 2 ;; esac
  fi
}

# remove_controls copies its input without the C0 and C1 control characters that a terminal would interpret.
remove_controls() { tr -d '\000-\010\013-\037\177' | sed "s/$(printf '\302[\200-\237]')/?/g"; }

# failure TITLE KIND PATTERN SECONDS sets the check that classifies the following sides.
failure() { title=$1 kind=$2 pattern=$3 seconds=$4; }

# print_matches prints the lines that match the user's pattern, whose syntax is closest to Perl's.
print_matches() {
  syntax=-E
  if echo a | grep -qP a 2>/dev/null; then syntax=-P; fi
  cat "$log" "$stdout" 2>/dev/null | grep -a $syntax -e "$pattern"
}

has_match() { print_matches >/dev/null; }

# hash_stdout prints the SHA-256 of the program's output, without trailing whitespace or trailing blank lines.
hash_stdout() { printf %s "$(sed 's/[[:space:]]*$//' "$stdout")" | sha256sum | cut -d' ' -f1; }

# has_failure succeeds if the last side, which exited with $code, reproduced the failure.
has_failure() {
  case $kind in
  error) [ "$code" != 0 ] && cat "$log" "$stdout" 2>/dev/null | grep -aE -e "$pattern" >/dev/null ;;
  signal) [ "$code" -gt 128 ] || grep -aqE 'Stack dump|due to signal|internal compiler error|Segmentation' "$log" ;;
  hang) [ "$code" = 124 ] ;;
  run) [ -f "$stdout" ] && { [ "$code" != 0 ] || { [ -n "$digest" ] && [ "$(hash_stdout)" != "$digest" ]; }; } ;;
  script) [ -f "$stdout" ] && [ "$code" != 0 ] && [ "$code" != 125 ] ;;
  has) has_match ;;
  lacks) [ "$code" = 0 ] && ! has_match ;;
  esac
}

# side NUMBER LABEL EXPECTED must-succeed|may-fail SOURCES DIGEST isolated|direct VARIABLE... builds one side and
# classifies the result.
side() {
  number=$1 label=$2 expected=$3 exit_policy=$4 sources=$5 digest=$6 mode=$7
  shift 7
  case " ${chosen:-$number} " in *" $number "* | ' --list ') ;; *) return ;; esac
  [ -z "$title" ] || printf '\n%s\n' "$title"
  title=''
  printf '%3s. %s: expected %s' "$number" "$label" "${expected:-no verdict}"
  [ "$chosen" != --list ] || { echo && return; }
  for variable; do
    eval "value=\$$variable what=\$what_$variable"
    if [ "$value" = /missing ]; then
      printf ', skipped: %s is missing. Set %s to its path.\n' "$what" "$variable"
      skipped=$((skipped + 1))
      return
    fi
  done

  rm -rf "$t" "$stdout" && mkdir "$t" || exit 2
  for directory in common "$sources"; do
    if [ "$sources" != none ] && [ -d "$bundle/sources/$directory" ]; then
      cp -R "$bundle/sources/$directory/." "$t" || exit 2
    fi
  done
  set -- sh "$bundle/sides/$number.sh"
  [ "$mode" = direct ] || choose_isolation
  case $mode-$isolation in
  isolated-unshare) set -- unshare -rm sh -c "$read_only" "$work" "$@" ;;
  isolated-rbisect) set -- rbisect isolate --writable "$work" "$@" ;;
  esac
  [ "$kind" != hang ] || set -- timeout "$seconds" "$@"
  start_time=$(date +%s)
  (cd "$t" && TMPDIR=$t "$@"; exit) >"$log" 2>&1 </dev/null
  code=$? built=$((built + 1))

  if [ "$kind" = number ] && [ "$code" = 0 ]; then
    # A threshold is specific to one kernel or machine, so the user compares the measurements.
    printf ', not judged; it took %s s\n' $(($(date +%s) - start_time))
    [ -z "$pattern" ] || print_matches | remove_controls | sed 's/^[[:space:]]*/       /; 20q'
    measured=$((measured + 1))
    return
  fi

  if [ -n "$expected" ] && has_failure; then
    seen=bad
  elif [ "$code" = 0 ]; then
    seen=good
  elif [ "$expected" = good ] && [ "$exit_policy" = may-fail ] && [ "$code" != 127 ]; then
    seen='good (the build has another failure)'
  else
    seen=other
  fi
  case ${expected:-good}-${seen%% *} in
  bad-bad | good-good | other-other | untestable-other) printf ', seen %s\n' "$seen" ;;
  *)
    printf ', seen %s  <- DIFFERS\n' "$seen"
    differing=$((differing + 1))
    [ -n "$chosen" ] || tail -n 5 "$log" | remove_controls | sed 's/^/       /'
    ;;
  esac
  [ -z "$chosen" ] || cat "$log" "$stdout" 2>/dev/null | remove_controls
}

#LOCATIONS
#SIDES

[ "$chosen" != --list ] || exit 0
if [ $((built + skipped)) = 0 ]; then
  echo "There is no side $chosen. sh repeat.sh --list lists them." >&2
  exit 2
fi
printf '\nSides: %s as expected, %s not, %s skipped.\n' $((built - differing - measured)) "$differing" "$skipped"
[ "$measured" = 0 ] || echo "Compare the numbers of the other $measured yourself."
[ "$differing" = 0 ] || exit 1
[ "$skipped" = 0 ] || exit 2
