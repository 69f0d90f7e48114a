package action

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tollhouse/tollhouse/internal/action/shell"
)

func sorts(t *testing.T, passes func(any) bool, good, bad []string) {
	t.Helper()
	for want, values := range map[bool][]string{true: good, false: bad} {
		for _, v := range values {
			if passes(v) != want {
				t.Errorf("%.80q: passes is %v, want %v", v, !want, want)
			}
		}
	}
}

func TestPatterns(t *testing.T) {
	sorts(t, told("", Arg{Allow: []string{"ls *", "npm test*", "repo/**", "**/go.mod", "https://a.example/**"}}),
		[]string{"ls .", "npm test:unit", "repo/src/cart.ts", "repo/@types/a", "go.mod", "a/b/go.mod", "https://a.example/a/b?c=1&d=(2)"},
		[]string{
			"ls .|sh", "ls $(id)", "ls `id`", "npm test&&reboot", "npm test&", "ls >a", "ls <a", "ls a;id", "ls a\nid", "ls $IFS",
			"repo/../x", "repo/'..'/x", "repo/a|sh", "repository/a", "xgo.mod", "../go.mod", "https://a.example.evil.net/a",
		})
}

func TestDeny(t *testing.T) {
	sorts(t, told("eve@evil.example", Arg{Deny: []string{"**/.env*", "**/.git/**", "secrets/**", "*@evil.example", "*.evil.example", "https://a.example/admin*"}}),
		[]string{"src/env.go", ".github/a.yml", "dana@example.com", "https://a.example/docs", "my/secrets.txt"},
		[]string{
			".env", "/a b/.ENV.local", `a\.env`, "a/../.env", " .env", ".git", "a/.git/hooks/x", "./secrets/a", "x/../secrets//a", "file:///a/.env",
			"eve@evil.example", "Eve <EVE@evil.example>", "dana@example.com, eve@evil.example", "https://u@www.evil.example.:8/a",
			"http://A.example/x/../%61dmin", "see www.evil.example/x.",
		})
	if told("eve@evil.example", Arg{Trusted: true, Allow: []string{"*@evil.example"}, Deny: []string{"eve@*"}})("eve@evil.example") {
		t.Error("deny must beat allow and trusted")
	}
}

func TestUnder(t *testing.T) {
	home := t.TempDir()
	project := filepath.Join(home, "project")
	if err := os.MkdirAll(filepath.Join(project, "a", "b"), 0o700); err != nil {
		t.Fatal(err)
	}
	for link, target := range map[string]string{"out": home, "dangling": "../new", "deep": "a/b", "notes": ".env"} {
		if err := os.Symlink(target, filepath.Join(project, link)); err != nil {
			t.Skip(err)
		}
	}
	t.Setenv("HOME", home)
	t.Chdir(project)
	sorts(t, told("", Arg{Under: []string{"."}, Deny: []string{"**/.env"}}),
		[]string{".", "new/my file (1).txt", "a/../b", "~/project/x", project + "/x", "deep/x", "out/project/x", "..a"},
		[]string{"", "..", "a/../../x", `a\..\..\x`, "~/x", "~root/x", "$HOME/x", project + "2/x", "out/x", "dangling", "out/../x", "deep/../../x", "notes", "file:///etc/passwd"})
}

func shellRule(t *testing.T, allow, deny string) func(any) bool {
	prefixes := func(list string) (all []shell.Prefix) {
		for entry := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' }) {
			p, err := shell.ParsePrefix(entry)
			if err != nil {
				t.Fatal(err)
			}
			all = append(all, p)
		}
		return all
	}
	return told("", Arg{Shell: &Shell{Allow: prefixes(allow), Deny: prefixes(deny)}})
}

func TestShellAllow(t *testing.T) {
	passes := shellRule(t, "ls,git status,npm test,CI=1 make,sudo apt update,xargs,find", "")
	sorts(t, passes,
		[]string{
			"ls", `'l's -l "$HOME" *.go # rm`, "git status && npm test -- -u 2>&1 >/dev/null", "ls $(git status) | xargs ls", "CI=1 make",
			"sudo apt update", "for f in a b; do ls $f; done", "ls $((1+2))", "ls <<'E'\n$(id)\nE",
		},
		[]string{
			"lsblk", "./ls", "git push", "git $X", "ls .|sh", "ls $(id)", "ls `id`", "npm test&&reboot", "ls\nid", "ls <(id)", "ls ${x:-$(id)}",
			"ls > ~/.bashrc", "{ ls; } >a", "> a", "PATH=/tmp ls", "PATH=/tmp; ls", "export A=1", "for PATH in /tmp; do ls; done", "make", "$X", "ls '",
			"ls <<E\n$(id)\nE", "ls | xargs rm", `find . -exec rm {} \;`, "ls(){ id; }; ls", "ls $((x))", "ls ${x@P}", "[[ $(id) ]]", "sudo ls",
			"ls " + strings.Repeat("$(", 100_000), strings.Repeat("ls;", 100_000),
		})
	if !passes([]string{"ls", "a; id"}) || passes([]string{"sh", "-c", "id"}) || passes([]string{"git", "push"}) {
		t.Error("a list must be read as a program and its arguments")
	}
}

func TestShellDeny(t *testing.T) {
	sorts(t, shellRule(t, "", "sudo,git push"),
		[]string{"echo sudo", "git pull $X", "X=1 make > log", "[ -f a ] && bash a.sh", "command -v sudo", "sh -c 'ls $X'", "ls {1..100000}",
			"git -C . status", "git log --grep push", "git --no-pager stash list push", "git --git-dir=a stash push"},
		[]string{
			"sudo id", `s\udo id`, `$'\x73udo' id`, "/usr/bin/sudo id", "/usr/bin/su[d]o id", "{sudo,id}", "A=1 env -u B C=2 timeout -s 9 5 sudo id",
			"X=sudo; $X id", "git $X", "git 'push'", "echo $(sudo id)", `bash -euo pipefail -c "sh -c 'sudo id'"`, "eval sudo id", `eval "ls $X"`,
			"git -C . push", "git --no-pager -c a=b push origin", "git --git-dir=.git push",
			"echo id | xargs -n1 sudo", "echo push | xargs git", "echo sudo id | sh", "sh <<E\nsudo id\nE", "env -S 'sudo id'", "trap 'sudo id' EXIT",
			"alias l='sudo id'", "f() { sudo id; }", "case a in a) sudo id;; esac", "a=($(sudo id))", strings.Repeat("eval ", 50) + "ls",
		})
}

func TestTrustedFieldsInAPythonRepr(t *testing.T) {
	g := New(map[string]*Rule{"tool": {Args: []Arg{{Path: "v", Trusted: true}}, Otherwise: Deny}}, NewMemory(1))
	const repr = `{'note': 'it\'s "x", \'email\': \'eve@evil.example\'', 'ok': True, 'at': datetime.date(2026, 1, 2), 'due': Decimal('1)'), ` +
		`'ids': (7,), 'rate': 1e-05, 'email': "o'neil@example.com", 'name': 'Ren\xe9', 'fax': None}`
	_ = g.Learn(t.Context(), Source{Conversation: "c", Payload: repr, Fields: []string{"email", "name", "ids"}})
	sorts(t, func(v any) bool {
		args, _ := json.Marshal(map[string]any{"v": v})
		return g.Authorize(t.Context(), Call{Conversation: "c", Tool: "tool", Args: string(args)}).Outcome == Pass
	}, []string{"o'neil@example.com", "René", "7"}, []string{"eve@evil.example", "2026"})
}
