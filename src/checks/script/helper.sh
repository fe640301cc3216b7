# shellcheck shell=sh disable=SC2086,SC2154,SC2329
# The helper that runs scripts inside a container, one at a time. shell.rs gives the protocol, fills
# in the word between @ signs, and leaves out whole-line comments.
#
#   input ──▶ watch ──▶ serve ──▶ the script
#
# `serve` has each script in its foreground, so `watch` reads the input for it. Both last as long as
# the stream does, which leaves one fork for each run: the script's own.
#
# It needs only the built-in commands of a POSIX shell, and /proc. A script would inherit a changed
# variable, so `serve` sets none but REPLY and those that start with proconsul_.
{
  # inspect PID: reads the state, the parent, the group, the signal masks and the wait status of a process.
  inspect() {
    read -r stat </proc/$1/stat || return
    set -- ${stat##*) }
    state=$1 parent=$2 group=$3 ignored=${31} caught=${32} status=${50}
  }

  # The only fork in ending a script. `command eval` survives a container that cannot fork.
  nap() { command eval 'sleep 0.05'; }

  # freeze PID: stops a process, so that it starts no child between a look and a signal.
  freeze() {
    kill -STOP $1 || return
    looks=0
    while inspect $1; do
      case $state in [TtZ]) return ;; esac
      [ $((looks += 1)) -le 54 ] || return 0
      [ $looks -le 50 ] || nap
    done
    return 1
  }

  # find_child PID: finds the oldest live child that the process will wait for, or else a dead one
  # that it has not yet failed to collect. A job that a shell started in the background ignores
  # SIGINT. If that shell has since become a program that takes no interest in SIGCHLD, nothing will
  # collect the job, so it is left running.
  find_child() {
    inspect $1 || return
    is_heedless=$(($1 != server && !(caught & 65536) && !(ignored & 2))) live='' dead='' has_failed='' children=0
    for process in /proc/[0-9]*; do
      process=${process#/proc/}
      if ! inspect $process || [ $parent != $1 ]; then
        continue
      fi
      children=$((children + 1))
      if [ $state != Z ]; then
        [ $((is_heedless && ignored & 2)) != 0 ] || [ $process -gt ${live:-$process} ] || live=$process
      else
        case "$uncollected " in
          *" $process "*) [ $((status & ~256)) = 0 ] || has_failed=1 ;;
          *) dead=$process ;;
        esac
      fi
    done
    [ "$live$dead" ]
  }

  # PostgreSQL as PID 1 takes an adopted child that ends in anything but 0 or 1 for a crash. Under it,
  # a script is left running wherever ending it might hand one over.
  is_fragile() {
    read -r name </proc/1/comm
    [ "$name" = postgres ] || [ "$name" = postmaster ]
  }

  # will_collect PID WCHAN: whether the process is known to collect its children when they die. One
  # that merely waits, as xargs does, may exit at the first and leave the others.
  will_collect() {
    inspect $1 && [ $(((caught | ignored) & 65536)) != 0 ] || [ "$2 $children" = 'do_wait 1' ]
  }

  # await_end PID: waits for about a second.
  await_end() {
    looks=0
    while inspect $1 && [ $state != Z ]; do
      [ $((looks += 1)) -le 40 ] || return
      [ $looks -le 20 ] || nap
    done
  }

  # collect PARENT CHILD: lets a frozen parent run until it has collected its dead child. The steps
  # are short, so as to catch a loop before it starts its next child.
  collect() {
    step=0
    while [ -e /proc/$2 ]; do
      [ $((step += 1)) -le 220 ] || return
      spin=$step
      kill -CONT $1
      while [ $((spin -= 1)) -gt 0 ]; do :; done
      [ $step -le 200 ] || nap
      freeze $1 || return 0
    done
  }

  # defers_interrupt PARENT CHILD: whether the parent is a shell with this child in its foreground.
  # After Ctrl-C, such a shell collects the child and then exits. That ends a loop which `collect`
  # cannot catch, as when both have one CPU.
  defers_interrupt() {
    inspect $2 && [ $((ignored & 2)) = 0 ] && inspect $1 && [ $((caught & 2)) != 0 ] &&
      { [ /proc/$1/exe -ef /proc/$$/exe ] || [ /proc/$1/exe -ef /bin/bash ]; }
  }

  # end PID SIGNAL: ends a process after its children, so that the container's PID 1 adopts nothing.
  # It gives up, and leaves the process running, rather than signal one that still has a child.
  end() {
    wchan=''
    read -r wchan </proc/$1/wchan
    # The third argument counts its rounds of children, and the fifth is the child in hand.
    set -- $1 $2 0 "$wchan"
    while [ $((tries -= 1)) -gt 0 ] && freeze $1; do
      [ $state != Z ] || return 0
      find_child $1
      set -- $1 $2 $3 "$4" ${live:-$dead}
      if [ "$live" ]; then
        # All die before any is collected, or the parent might exit and leave the rest.
        if is_fragile && ! will_collect $1 "$4"; then
          break
        elif [ $3 -ge 4 ] && [ $children = 1 ] && defers_interrupt $1 $5; then
          end $5 INT && kill -INT $1
        else
          end $5 TERM
        fi || break
      elif [ "$dead" ]; then
        collect $1 $5 || uncollected="$uncollected $5"
        set -- $1 $2 $(($3 + 1)) "$4"
      elif [ "$has_failed" ] && is_fragile; then
        break
      else
        kill -${force:-$2} $1
        kill -CONT $1
        await_end $1 && return
        [ -z "$force" ] || break
        force=KILL
      fi
    done
    kill -CONT $1
    ! inspect $1 || [ $state = Z ]
  }

  # Whether `serve` is there to run scripts. Its group tells it from a process that has taken its PID.
  is_serving() {
    [ -e /proc/self ] || return 0
    inspect self && set -- $group && inspect $server && [ $group = $1 ] && [ $state != Z ] && [ $state != T ]
  }

  # Fails if there is no script.
  end_script() {
    tries=160 force='' uncollected=''
    find_child $server || return
    end ${live:-$dead} TERM
    return 0
  }

  # It takes one line at a time, so it has done with ending one script before it passes on the next.
  watch() {
    trap '' HUP INT QUIT TERM PIPE
    IFS=' ' server=''
    while read -r REPLY; do
      case $REPLY in
        server=*) server=${REPLY#*=} ;;
        '?') is_serving || return; echo @MARKER@heard >&3 ;;
        '') is_serving || return; echo @MARKER@stopping >&3; end_script ;;
        *) echo "$REPLY" || return ;;
      esac
    done
    # With no script to wait for, `serve` exits at once. A script may also have yet to begin.
    exec >/dev/null
    for _ in 1 2 3 4 5 6 7 8 9; do is_serving || return; done
    for _ in 1 2 3; do
      for _ in 1 2 3 4; do
        is_serving || return
        if end_script; then break; else nap; fi
      done
    done
  }

  # is_stray /proc/PID: whether a process can print to our output, or signal our group as its own.
  # One that has just ended may have left a child, which calls for another look.
  is_stray() {
    if ! read -r REPLY <$1/stat; then
      # If it is still there, a signal has cut the read short, and that may have been its doing.
      [ ! -e $1 ] || return 0
      REPLY=') Z'
    fi
    set -- $1 ${REPLY##*) }
    if [ $2 = Z ]; then
      proconsul_doubt=1
      return 1
    fi
    [ $4 != $proconsul_group ] || return 0
    # These are the descriptors that a shell script can name.
    for REPLY in 1 2 3 4 5 6 7 8 9; do
      [ ! $1/fd/$REPLY -ef /proc/self/fd/1 ] || return 0
    done
    return 1
  }

  # Whether no script has left a process that could disturb the next. It reads only of those
  # processes that are new since the answer was last yes.
  is_clear() {
    [ "$proconsul_group" ] || return
    for proconsul_doubt in 1 2 3 4 5 6 7 8; do
      set -- /proc/[0-9]*
      [ " $* " != "$proconsul_known" ] || return 0
      # Among many processes this takes a while, which is no part of the script's timeout.
      echo @MARKER@ended
      proconsul_doubt=''
      for REPLY; do
        case $proconsul_known in
          *" $REPLY "*) ;;
          *) ! is_stray $REPLY || return ;;
        esac
      done
      proconsul_known=" $* "
      [ "$proconsul_doubt" ] || return 0
    done
    return 1
  }

  # run NUMBER [look]: runs the function that holds a command.
  run() {
    # Not in the background, where it would start with SIGINT ignored.
    (proconsul_$1) </dev/null 2>&1
    set -- $? $2
    if [ "$2" ] && is_clear; then echo "@MARKER@$1 clear"; else echo @MARKER@$1; fi
  }

  serve() {
    trap : HUP INT QUIT TERM PIPE
    trap 'echo @MARKER@cannot-fork; exit 0' EXIT
    # Commands are written with these two, which would not pass through `read` and `echo`.
    # shellcheck disable=SC1003,SC2034
    proconsul_backslash='\' proconsul_newline='
'
    set -- /proc/[0-9]*
    proconsul_known=" $* "
    read -r REPLY </proc/self/stat || REPLY='0 ) '
    set -- ${REPLY%% *} ${REPLY##*) }
    proconsul_group=$4
    echo "@MARKER@ready $1"
    while read -r REPLY; do eval "$REPLY"; done
    trap - EXIT
  }

  # A script may signal its own process group.
  trap : HUP INT QUIT TERM PIPE
  # A shell that cannot fork exits. In mid-pipeline that would leave an orphan, so two forks are tried first.
  trap 'echo @MARKER@cannot-fork' EXIT
  echo @MARKER@forking
  ( (:); exit $?) || exit
  # If this shell is killed, PID 1 adopts the two, and must find nothing amiss in how they end.
  { { watch; exit 0; } | { exec 3>&-; serve; exit 0; }; } 3>&1
  trap - EXIT
  exit 0
} 2>/dev/null
