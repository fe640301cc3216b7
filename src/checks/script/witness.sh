# shellcheck shell=sh disable=SC2086
# Exits with 3 if a command that the runtime started $1 seconds ago has ended and left a child behind.
# What the runtime starts has no parent in the container, and leads a session of its own.
[ $PPID = 0 ] && read -r uptime _ </proc/uptime || exit 0
since=$(((${uptime%.*} - $1) * 100)) leader='' orphan=''
for process in /proc/[0-9]*; do
  read -r stat <$process/stat || continue
  set -- ${stat##*) }
  if [ ${20} -lt $since ] || [ $process = /proc/1 ] || [ $1 = Z ]; then
    continue
  elif [ $2 = 0 ]; then
    read -r command <$process/cmdline
    [ "$command" = sh-s ] || [ ${20} -gt ${leader:-${20}} ] || leader=${20}
  elif [ $4 != 0 ] && [ ! -e /proc/$4 ]; then
    [ ${20} -gt ${orphan:-${20}} ] || orphan=${20}
  fi
done
[ "$orphan" ] && [ $orphan -lt $leader ] && exit 3
exit 0
