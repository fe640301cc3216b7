# shellcheck shell=sh disable=SC2086
# Exits with 3 if a command that the runtime started $1 seconds ago has ended and left a child behind.
# $2 is the command's words, run together. What the runtime starts has no parent in the container, and
# leads a session of its own.
[ $PPID = 0 ] && read -r uptime _ </proc/uptime || exit 0
since=$(((${uptime%.*} - $1) * 100)) words=$2 leader='' orphan=''

# Whether a process writes to a pipe that is not PID 1's.
has_own_pipe() {
  for fd in 1 2; do
    [ -p $1/fd/$fd ] && ! [ $1/fd/$fd -ef /proc/1/fd/$fd ] && return
  done
  return 1
}

for process in /proc/[0-9]*; do
  read -r stat <$process/stat || continue
  set -- ${stat##*) }
  if [ ${20} -lt $since ] || [ $process = /proc/1 ] || [ $1 = Z ]; then
    continue
  elif [ $2 = 0 ]; then
    read -r command <$process/cmdline
    case $command in
      sh-s) continue ;;
      *"$words") [ $process = /proc/$$ ] || exit 0 ;;
    esac
    [ ${20} -gt ${leader:-${20}} ] || leader=${20}
  # A daemon starts a session of its own, and any other child stays in the command's.
  elif { [ $4 != 0 ] && [ ! -e /proc/$4 ]; } || { [ $2 = 1 ] && [ /proc/$4 = $process ] && has_own_pipe $process; }; then
    [ ${20} -gt ${orphan:-${20}} ] || orphan=${20}
  fi
done
[ "$orphan" ] && [ $orphan -lt $leader ] && exit 3
exit 0
