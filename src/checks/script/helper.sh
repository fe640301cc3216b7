# shellcheck shell=sh disable=SC2086,SC2154
# The helper that runs one script again and again inside a container. shell.rs gives the protocol,
# fills in the two words between @ signs, and leaves out whole-line comments.
#
# It needs only the built-in commands of a POSIX shell, and /proc. The helper itself sets no variable
# but REPLY, since the script would inherit a changed one.
{
  # inspect PID: reads the state, the parent, the signal masks and the wait status of a process.
  inspect() {
    read -r stat </proc/$1/stat || return
    set -- ${stat##*) }
    state=$1 parent=$2 ignored=${31} caught=${32} status=${50}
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
    is_heedless=$(($1 != $$ && !(caught & 65536) && !(ignored & 2))) live='' dead='' has_failed='' children=0
    for process in /proc/[0-9]*; do
      process=${process#/proc/}
      if ! inspect $process || [ $parent != $1 ] || [ $process = $watcher ]; then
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

  # SIGUSR1 dismisses the watcher once the script has been collected. It is ignored here, where dying
  # would leave a process frozen or a nap orphaned. A trap could lose it, so the watcher instead looks
  # afterwards whether the script is still there. The arguments are chances for the script to begin.
  end_script() {
    IFS=' ' tries=160 force='' uncollected=''
    read -r watcher _ </proc/self/stat || return
    trap '' USR1
    for _; do find_child $$ || nap; done
    if find_child $$; then end ${live:-$dead} TERM; fi
    trap - USR1
    find_child $$ || exit 0
  }

  # Reads our input while the script has the foreground. If the script outlasts that input, the
  # watcher waits frozen, so that its PID is not reused before it is dismissed.
  watch() {
    trap '' HUP INT QUIT TERM PIPE
    while read -r REPLY; do
      echo @MARKER@stopping
      end_script
    done
    for _ in 1 2 3; do end_script 1 2 3; done
    kill -STOP $watcher
  }

  dismiss() { [ $# = 0 ] || { kill -USR1 $1 && kill -CONT $1; wait; }; }

  # A script may signal its own process group.
  trap : HUP INT QUIT TERM PIPE
  exec 3<&0
  echo @MARKER@ready
  while read -r REPLY; do
    [ "$REPLY" = run ] || continue
    # A shell that cannot fork exits.
    set --
    trap 'dismiss $1; echo @MARKER@cannot-fork' EXIT
    watch <&3 &
    set -- $!
    # Not in the background, where it would start with SIGINT ignored.
    (
      echo @MARKER@started
      exec @COMMAND@
    ) </dev/null 2>&1 3<&-
    set -- $1 $?
    trap - EXIT
    dismiss $1
    echo @MARKER@$2
  done
  exit 0
} 2>/dev/null
