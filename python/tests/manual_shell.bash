# Read by test_manual_shell.py before a page's blocks. It stands in for the person at the terminal.
set -eo pipefail

# Unlike a person, a script cannot see that an answer is an error.
curl() { command curl --silent --show-error --fail-with-body --noproxy '*' "$@"; }

# These would change the machine that runs the tests.
refuse() { echo "$1 is not run by the tests: fence its block as console" >&2 && return 1; }
pip() { refuse pip; }
go() { refuse go; }
docker() { refuse docker; }

tollhouse() {
	case " $* " in
	*" --help "* | *" --no-serve "*) command tollhouse "$@" ;;
	" serve "* | " demo "*) start_server "$@" ;;
	" scan "*) command tollhouse "$@" || (($? == 1)) ;; # 1 means that it blocked something
	*) command tollhouse "$@" ;;
	esac
}

# A server gets a terminal of its own, and replaces the one that had its port.
start_server() {
	local port=$MANUAL_PORT line listen='--listen[ =][^ ]*:([0-9]+)'
	if [[ $* =~ $listen ]]; then
		port=${BASH_REMATCH[1]}
	else
		set -- "$@" --listen "127.0.0.1:$port"
	fi
	local state=$MANUAL_SERVERS/$port
	stop_server "$state.pid"
	rm -f "$state.out"
	mkfifo "$state.out"
	"$MANUAL_BINARY" "$@" >"$state.out" &
	echo $! >"$state.pid"
	while read -r line; do
		echo "$line"
		if [[ $line == *"http://127.0.0.1:"* ]]; then return; fi
	done <"$state.out"
	echo "tollhouse $1 ended before it listened" >&2
	return 1
}

stop_server() {
	[[ -f $1 ]] || return 0
	local pid
	pid=$(<"$1")
	rm "$1"
	# The page may have stopped it already.
	if kill "$pid" 2>/dev/null; then wait "$pid"; fi
}

stop_servers() {
	for file in "$MANUAL_SERVERS"/*.pid; do stop_server "$file"; done
}
