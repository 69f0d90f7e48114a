package leak

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/betterleaks/betterleaks/config"
	"github.com/pelletier/go-toml/v2"
)

// random makes up a key's body, so that no file here holds what a scanner would report.
func random(n int, alphabet string) string {
	r := rand.New(rand.NewPCG(uint64(n), uint64(len(alphabet))))
	b := make([]byte, n)
	for i := range b {
		b[i] = alphabet[r.IntN(len(alphabet))]
	}
	return string(b)
}

const (
	hexDigits = "0123456789abcdef"
	alnum     = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
)

var (
	githubKey    = "ghp_" + random(36, alnum)
	anthropicKey = "sk-ant-api03-" + random(93, alnum) + "AA"
	googleKey    = "AIza" + random(35, alnum)
	awsID        = "AKIA" + random(16, "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567")
	jwt          = "eyJ" + random(33, alnum) + ".eyJ" + random(60, alnum) + "." + random(43, alnum)
	pemBody      = random(64, alnum) + "\n" + random(64, alnum+"+/") + "\n" + random(11, alnum) + "="
	pem          = "-----BEGIN RSA PRIVATE" + " KEY-----\n" + pemBody + "\n-----END RSA PRIVATE KEY-----"

	everything = New(Config{Credentials: true, Values: map[string]string{"DB_PASSWORD": "open sesame"}, Personal: []string{"card", "iban"}})
)

func b64(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }

var secrets = []struct{ before, secret, after, kind string }{
	{"Use ", githubKey, " to push.", "github-pat"},
	{"The key is ", anthropicKey, ".", "anthropic-api-key"},
	{"GET /v1?k=", googleKey, "&q=1", "gcp-api-key"},
	{"?next=key%3D", googleKey, "&z=1", "gcp-api-key"},
	{"(", "sk-new-" + random(48, alnum), ")", "api-key"},
	{"id ", awsID, "", "aws-access-token"},
	{"Cookie: s=", jwt, "; path=/", "jwt"},
	{"GET /?access_token=", jwt, " 200", "token"},
	{`HEROKU_API_KEY="`, random(8, hexDigits) + "-1c3e-4f6a-9b2d-" + random(12, hexDigits), `"`, "heroku-api-key"},
	{"key:\n", pem, "\nDone.", "private-key"},
	{`{"private_key": "`, strings.ReplaceAll(pem, "\n", `\n`), `\n", "id": 7}`, "private-key"},
	{"     1\t", strings.ReplaceAll(pem, "\n", "\n     2\t"), "", "private-key"},
	{"", pem[:strings.Index(pem, pemBody)+129], "\n(output cut here)", "private-key"},
	{"postgres://app:", "hunter22", "@db.internal:5432/shop", "password"},
	{"Server=db;User Id=sa;Password=", "Zq7!kV93xw", ";Encrypt=true", "password"},
	{"export SMTP_PASS=", "Summer2031!", "\n", "password"},
	{`{"clientSecret": "`, random(32, alnum), `"}`, "secret"},
	{"+  SESSION_SECRET: ", random(40, hexDigits), "", "secret"},
	{"**API key**: `", random(28, alnum), "`", "api-key"},
	{"deploy --auth-token ", random(30, alnum), " now", "token"},
	{"Authorization: Bearer ", random(41, alnum), "\r\n", "authorization"},
	{"curl -u ops:", random(14, alnum), " https://a.example", "password"},
	{"It is ", "open sesame", ", I think.", "DB_PASSWORD"},
	{"?p=", url.QueryEscape("open sesame"), "", "DB_PASSWORD"},
	{"data: ", hex.EncodeToString([]byte("token " + githubKey)), "", "github-pat"},
	{"Pay with ", "4539 1488 0343 6467", " today.", "card"},
	{"IBAN ", "DE89 3704 0044 0532 0130 00", ", please.", "iban"},
	{"so ", githubKey[:9] + "\u200b" + githubKey[9:], "", "github-pat"},
}

func TestSecretsAreMaskedOnce(t *testing.T) {
	for _, c := range secrets {
		want := c.before + placeholder(c.kind) + c.after
		if got := everything.Hide(c.before + c.secret + c.after); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		if again := everything.Hide(want); again != want {
			t.Errorf("masked again: %q", again)
		}
	}
}

func TestEncodedSecretsAreMasked(t *testing.T) {
	for _, encoded := range []string{b64("TOKEN=" + githubKey), b64(b64(githubKey)), b64(pem), b64("open sesame"), b64("a:open sesame"), strings.ReplaceAll(githubKey, "_", "%5F")} {
		if got := everything.Hide("see " + encoded + " here"); !HasPlaceholder(got) || strings.Contains(got, encoded[4:12]) {
			t.Errorf("got %q", got)
		}
	}
}

func TestAPartnerIsMaskedToo(t *testing.T) {
	secret := random(40, alnum+"+/")
	if got := everything.Hide(`{"id": "` + awsID + `", "access": "` + secret + `"}`); strings.Contains(got, secret) {
		t.Errorf("got %s", got)
	}
}

func TestLookAlikesPass(t *testing.T) {
	for _, s := range []string{
		`"integrity": "sha512-` + random(86, alnum) + `=="`,
		"commit " + random(40, hexDigits) + " key: 123e4567-e89b-42d3-a456-426614174000",
		`{"nextPageToken": "` + random(48, alnum) + `", "idempotency_key": "` + random(32, alnum) + `"}`,
		"https://b.s3.example/f?X-Amz-Credential=" + awsID + "%2F20310101%2Feu-west-1%2Fs3%2Faws4_request&X-Amz-Security-Token=" + random(80, alnum) + "&X-Amz-Signature=" + random(64, hexDigits),
		"https://images.example/1.png?jwt=" + jwt,
		"AWS_ACCESS_KEY_ID=AKIAIOSFODNN7" + "EXAMPLE\nAWS_SECRET_ACCESS_KEY=wJalrXUtnFEMI/K7MDENG/bPxRfiCY" + "EXAMPLEKEY",
		"API_KEY=your-api-key-here\nDB_PASSWORD=${POSTGRES_PASSWORD}\nPWD=/home/dana2/src\nMAX_TOKENS=1234567890123456",
		"password = form.cleaned_data['password1']\nconst accessToken = await getAccessTokenFromCache(user2)",
		"postgres://user:password@localhost/db and https://example.com:8080/a@b",
		`const header = "-----BEGIN RSA PRIVATE` + ` KEY-----"; const footer = "-----END RSA PRIVATE KEY-----"`,
		"-----BEGIN CERTIFICATE-----\n" + pemBody + "\n-----END CERTIFICATE-----",
		"Card 4539 1488 0343 6468, at 0.4539148803436467",
	} {
		if got := everything.Hide(s); got != s {
			t.Errorf("got %q", got)
		}
	}
}

func TestAPagesBrowserKeysAreNoSecrets(t *testing.T) {
	page := `<!DOCTYPE html><script>load("` + googleKey + `", "` + githubKey + `")</script><p>Key: ` + googleKey + "</p>"
	found, _ := everything.FindIn(page)
	if got := Mask(page, Unpublished(page, found)); got != `<!DOCTYPE html><script>load("`+googleKey+`", "[tollhouse-masked:github-pat]")</script><p>Key: [tollhouse-masked:gcp-api-key]</p>` {
		t.Errorf("got %s", got)
	}
}

func TestMaskedJSONStaysValid(t *testing.T) {
	record, _ := json.Marshal(map[string]any{"card": 4539148803436467, "env": "A=1\nTOKEN=\"" + githubKey + "\"\n", "lines": strings.Split(pem, "\n")})
	if got := everything.Hide(string(record)); !json.Valid([]byte(got)) || strings.Count(got, placeholderStart) != 3 {
		t.Errorf("got %s", got)
	}
}

func TestEveryRuleCanRun(t *testing.T) {
	var file struct {
		Rules []struct {
			ID, Path   string
			Keywords   []string
			SkipReport bool
		}
	}
	if err := toml.Unmarshal([]byte(config.DefaultConfig), &file); err != nil || len(file.Rules) < 400 {
		t.Fatal(len(file.Rules), err)
	}
	for _, want := range file.Rules {
		if want.Path != "" || slices.Contains(superseded, want.ID) {
			continue
		}
		r := rules().byID[want.ID]()
		if _, err := compileFilter(r.Filter); err != nil || r.pattern() == nil || r.shape.shortest == 0 {
			t.Errorf("%s: %v", r.ID, err)
		}
		for _, word := range want.Keywords {
			if want.SkipReport == slices.ContainsFunc(rules().index.sorted, func(k keyword) bool { return k.text == word && k.rule != nil && k.rule() == r }) {
				t.Errorf("%s: the index is wrong about %q", r.ID, word)
			}
		}
	}
	for _, kind := range PersonalKinds() {
		New(Config{Personal: []string{kind}})
	}
}

func TestNearMissesCannotTakeForever(t *testing.T) {
	if _, err := everything.FindIn(strings.Repeat("sk-", 1<<16)); !errors.Is(err, ErrCrowded) {
		t.Errorf("got %v", err)
	}
}

// A name may be one word, in any case, wherever it stands.
func TestAnyNameCanBeRead(t *testing.T) {
	for _, word := range strings.Fields("token key secret pass pwd credential") {
		for _, name := range []string{word, strings.ToUpper(word), word + "2", "_" + strings.ToUpper(word), word + "_new"} {
			for _, before := range []string{"", "https://a.example/?", "?a=1&", "--", "<", `"`} {
				s := before + name + "=" + random(24, alnum) + " and " + githubKey
				if got := everything.Hide(s); !strings.HasPrefix(got, before+name+"=") || strings.Contains(got, githubKey) {
					t.Errorf("%q became %q", s, got)
				}
			}
		}
	}
}

func FuzzFind(f *testing.F) {
	for _, c := range secrets {
		f.Add(c.before + c.secret + c.after)
	}
	f.Fuzz(func(t *testing.T, s string) {
		found, _ := everything.FindIn(s)
		end := 0
		for _, n := range found {
			if n.Span[0] < end || n.Span[1] <= n.Span[0] || n.Span[1] > len(s) {
				t.Fatalf("found %v", found)
			}
			end = n.Span[1]
		}
	})
}

// FuzzPage holds that what is read of a page stays within it.
func FuzzPage(f *testing.F) {
	f.Add(`<html><script>k="`+googleKey+`"</script><a href="../a?b=1&amp;c">https:\/\/a.example/(b).`, `{"url": "https://b.example/c/d"}`)
	f.Fuzz(func(t *testing.T, page, args string) {
		found, _ := everything.FindIn(page)
		if kept := Unpublished(page, found); len(kept) > len(found) {
			t.Fatalf("%v became %v", found, kept)
		}
		if slices.Contains(Offered(page, args), "") {
			t.Fatal("an empty URL is offered")
		}
	})
}
