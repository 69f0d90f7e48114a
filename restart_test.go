package tollhouse_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ncruces/go-sqlite3"

	"github.com/tollhouse/tollhouse"
)

func TestWhatTheLedgerCouldNotTakeOutlivesItsProcess(t *testing.T) {
	const attack = "hot words"
	t.Setenv("TOLLHOUSE_SPOOL", "")
	path := filepath.Join(t.TempDir(), "t.db")
	k := openShop(t, path)
	k.say("Hello.")
	settle(t, k.fw)
	lock, err := sqlite3.Open(path)
	if err == nil {
		err = lock.Exec(`PRAGMA busy_timeout = 60000; BEGIN IMMEDIATE`)
	}
	if err != nil {
		t.Fatal(err)
	}
	inspect(t, k.fw, tollhouse.Input{Class: tollhouse.Request, Conversation: "c", StartRun: true, Payload: "Refund order RX-1042."})
	k.read(tollhouse.Ingest, "page", "See https://shop.example/kettle.png")
	k.read(tollhouse.Ingest, "page", attack)
	var records []string
	for i := range 9000 { // Their note is larger than one mark.
		records = append(records, fmt.Sprintf(`"c%d@example.com"`, i))
	}
	k.read(tollhouse.Recall, "find_order", "["+strings.Join(records, ",")+"]")
	desk{t, k.fw, "new"}.read(tollhouse.Ingest, "page", attack)
	want := k.read(tollhouse.Ingest, "page", "Blue.").Session
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if k.fw.Ledger().Close(ended) == nil || lock.Close() != nil {
		t.Fatal("nothing was left unwritten")
	}
	files, _ := filepath.Glob(path + "-spool/*")
	if data, err := os.ReadFile(files[0]); err != nil || strings.Contains(string(data), "RX-") || strings.Contains(string(data), "example") {
		t.Errorf("text is in the spool, or: %v", err)
	}

	for restart := range 2 { // The first reads the notes as they came, and its writes work them in.
		k = openShop(t, path)
		if s := sessionOf(t, k.fw.Conversation("c")); s.Counts.Blocks != 1 || s.Run != want.Run || s.Counts.Evaluations != want.Counts.Evaluations+restart {
			t.Errorf("the session is %+v, and was %+v", s, want)
		}
		if s := sessionOf(t, k.fw.Conversation("new")); s.Counts.Blocks != 1 {
			t.Errorf("the session that began in the outage is %+v", s)
		}
		k.try("delete_file", `{}`, "ask after_ingest")
		k.try("send_email", `{"to": ["c0@example.com", "c8999@example.com"]}`, "pass")
		for url, want := range map[string]tollhouse.Action{"kettle.png": tollhouse.ActionPass, "RX-1042.png": tollhouse.ActionRedact} {
			if d := k.read(tollhouse.Reply, "", "![](https://shop.example/"+url+")"); d.Action != want {
				t.Errorf("%s: %s", url, d.Action)
			}
		}
		k.say("Look at https://shop.example/lid.png.")
		if err := k.fw.Ledger().Close(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
}
