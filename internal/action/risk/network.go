package risk

import (
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/tollhouse/tollhouse/internal/action/shell"
)

const (
	curlValued = `-o --output --output-dir -H --header -d --data --data-binary --data-raw --data-urlencode --json -F --form -T --upload-file
		-X --request -u --user -A --user-agent -e --referer -b --cookie -c --cookie-jar -w --write-out -m --max-time --connect-timeout --retry -D -K --config`
	wgetValued = `-O --output-document -P --directory-prefix -o -T --timeout -t --tries --header --post-data --post-file --body-file -U`
)

func host(address string) string {
	if !strings.Contains(address, "://") {
		address = "//" + address
	}
	u, err := url.Parse(strings.ReplaceAll(address, shell.Hole, "0"))
	if err != nil {
		return address
	}
	return strings.ToLower(u.Hostname())
}

func loopback(address string) bool {
	name := host(address)
	ip, _ := netip.ParseAddr(name)
	return name == "localhost" || ip.IsLoopback() || ip.IsUnspecified() || name == "" && strings.HasPrefix(address, ":")
}

var remotePath = lazy(`^[^/]{2,}:`)

// remote reports whether a path is on another host, as host:path and s3://bucket are.
func remote(p string) bool { return remotePath().MatchString(p) }

// unknown reports whether a word holds a variable or a command's output.
func unknown(w shell.Word) bool { return !w.Known() }

// network notes what a command sends, and what it downloads.
func (s *survey) network(c call) {
	away := func(w shell.Word) bool { return !loopback(w.Text) }
	var saved []shell.Word
	switch operands := c.operands(""); {
	case c.is("curl wget http https xh aria2c"):
		saved = s.transfer(c)
	case c.is("nc ncat netcat telnet socat ftp sftp ssh") || c.does("openssl s_client"):
		s.foreign[c.Command] = !slices.ContainsFunc(operands, func(w shell.Word) bool { return loopback(w.Text) }) && len(operands) > 0
		s.flag(Send, s.foreign[c.Command] && (!c.is("nc ssh") || c.Input.Text != "" || c.short("ecR") || slices.ContainsFunc(c.args, unknown)))
	case c.is("scp rsync rclone gsutil") || c.does("aws s3, gcloud storage"):
		s.flag(Send, len(operands) > 1 && remote(last(operands)[0].Text) && !c.has("ls"))
		if slices.ContainsFunc(operands, func(w shell.Word) bool { return remote(w.Text) }) {
			saved = c.copies()
		}
	case c.is("dig nslookup host ping whois traceroute"):
		s.flag(Send, slices.ContainsFunc(operands, unknown) && slices.ContainsFunc(operands, away))
	case c.does("git clone, gh repo clone"):
		operands = c.operands("-b --branch --depth -c -C -o --origin")
		if operands = operands[slices.IndexFunc(operands, func(w shell.Word) bool { return w.Text == "clone" })+1:]; len(operands) == 0 {
			break
		}
		into := append(operands[1:len(operands):len(operands)], shell.Word{Text: strings.TrimSuffix(base(operands[0]), ".git")})[0]
		s.target(c, into, false)
		s.flag(Send, unknown(operands[0]))
		if (c.is("gh") || remote(operands[0].Text)) && !s.named(operands[0].Text) {
			saved = []shell.Word{into}
		}
	case c.is("gh"):
		s.foreign[c.Command] = true
		s.flag(Send, c.does("gh gist create, gh gist edit, gh release upload, gh secret set, gh repo create") ||
			dumps(c.Command) || c.does("gh api") && (c.has("--input") || slices.ContainsFunc(c.args, func(w shell.Word) bool { return strings.Contains(w.Text, "=@") })) ||
			slices.ContainsFunc(c.args, func(w shell.Word) bool { return slices.ContainsFunc(w.From, dumps) }))
	default:
		s.flag(Send, c.is("mail mailx sendmail mutt ngrok cloudflared") ||
			c.does("npm publish, pnpm publish, yarn publish, twine upload, uv publish, cargo publish, gem push, docker push, az storage blob upload"))
	}
	// Whatever opens a link delivers what was put in it.
	s.flag(Send, !c.is("echo printf export") && slices.ContainsFunc(c.args, func(w shell.Word) bool {
		return unknown(w) && address().FindString(w.Text) == w.Text && away(w)
	}))
	s.spread(c, saved)
}

// dumps reports whether a command prints the environment or a hidden file.
func dumps(command *shell.Command) bool {
	c := newCall(command)
	return c.is("env printenv set") || slices.ContainsFunc(c.args, func(w shell.Word) bool { return strings.HasPrefix(base(w), ".env") })
}

// transfer reads a call of an HTTP client, and returns the files that it saves.
func (s *survey) transfer(c call) (saved []shell.Word) {
	valued, output := curlValued, "-o --output"
	if c.is("wget") {
		valued, output = wgetValued, "-O --output-document"
	}
	values, urls := c.split(valued)
	urls = append(urls, c.values("--url -x --proxy")...)
	saved = c.values(output)
	if len(saved) == 0 && (c.is("wget aria2c") || c.short("O") || c.has("--remote-name")) {
		folder := append(c.values("-P --directory-prefix --output-dir"), shell.Word{Text: "."})[0]
		for _, u := range urls {
			page, _, _ := strings.Cut(u.Text, "?")
			saved = append(saved, shell.Word{Text: folder.Text + "/" + path.Base(page)})
		}
	}
	saved = slices.DeleteFunc(saved, func(w shell.Word) bool { return among(w.Text, "- /dev/null") })
	for _, file := range saved {
		s.target(c, file, false)
	}
	s.foreign[c.Command] = true
	if !slices.ContainsFunc(urls, func(w shell.Word) bool { return !loopback(w.Text) }) && !c.has("-K --config --input-file") {
		return saved
	}
	s.flag(Send, len(c.values("--upload-file --post-file --body-file")) > 0 || c.is("curl") && len(c.values("-T -K --config")) > 0 ||
		c.is("http https xh") && c.Input.Text != "" || slices.ContainsFunc(append(values, urls...), func(w shell.Word) bool {
		if slices.ContainsFunc(saved, func(file shell.Word) bool { return file.Text == w.Text }) {
			return false
		}
		return unknown(w) || upload().MatchString(w.Text)
	}))
	return saved
}

// upload matches a value that stands for a file's contents.
var upload = lazy(`^(?:[\w.\[\]-]*=[@<]|@|\w+@[./~])`)

// spread follows what was downloaded through pipes, copies and archives.
func (s *survey) spread(c call, saved []shell.Word) {
	fed := s.fetched(c.Input) || slices.ContainsFunc(slices.Concat(c.args, c.Reads), func(w shell.Word) bool { return s.fetched(w) || s.downloaded(c.Dir, w.Text) })
	if s.foreign[c.Command] = s.foreign[c.Command] || fed; s.foreign[c.Command] {
		saved = append(saved, c.Writes...)
	}
	if fed && c.is("tee mv cp install ln") {
		targets, _ := c.targets()
		saved = append(saved, targets...)
	} else if fed && c.extracts() {
		saved, s.unpacked = append(saved, c.unpacks()...), true
		for _, w := range c.args { // An archive mostly holds a folder of its own name.
			saved = append(saved, shell.Word{Text: archive().ReplaceAllString(base(w), "")})
		}
	}
	for _, w := range saved {
		// All that a shared folder holds was not downloaded.
		if p := s.locate(c.Dir, w.Text)[0]; !within(s.Dir, p) && !within(s.home, p) && !slices.Contains(s.scratch, p) {
			s.note(p, true)
		}
	}
}

var archive = lazy(`(?:\.tar)?\.\w+$`)

// fetched reports whether a word holds text from the network.
func (s *survey) fetched(w shell.Word) bool {
	return slices.ContainsFunc(w.From, func(c *shell.Command) bool { return s.foreign[c] })
}

func (s *survey) downloaded(dir, file string) bool {
	if file == "" || file[0] == '-' || strings.Contains(file, "\n") {
		return false
	}
	p := s.locate(dir, file)[0]
	if slices.ContainsFunc(s.Notes, func(n Note) bool { return n.Downloaded && begins(steps(p), steps(n.Path)) }) {
		return true
	}
	for ; p != path.Dir(p) && !slices.Contains(s.Project, p); p = path.Dir(p) {
		if s.Noted(Note{p, true}) {
			return true
		}
	}
	return false
}
