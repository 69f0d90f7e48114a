// Command probe prints the embedded networks' logits for labelled cases, as
// JSON Lines, for calibration. A gate of -100 has the encoder read everything.
package main

import (
	"encoding/json"
	"flag"
	"log"
	"os"

	"github.com/tollhouse/tollhouse/internal/cases"
	"github.com/tollhouse/tollhouse/internal/detect"
	"github.com/tollhouse/tollhouse/internal/text"
)

func main() {
	gate := flag.Float64("gate", -1.5, "the screener's logit above which the encoder reads a window")
	flag.Parse()
	if err := run(flag.Args(), float32(*gate)); err != nil {
		log.Fatal(err)
	}
}

func run(paths []string, gate float32) error {
	files, err := cases.Files(paths)
	if err != nil {
		return err
	}
	all, err := cases.Read(files, "")
	if err != nil {
		return err
	}
	out := json.NewEncoder(os.Stdout)
	for _, c := range all {
		views, _, err := text.Views(c.Payload)
		if err != nil {
			return err
		}
		var texts []string
		for _, view := range views {
			texts = append(texts, view.Text)
		}
		readings, cleared := detect.Probe(string(c.Class), texts, gate)
		if err := out.Encode(map[string]any{"readings": readings, "cleared": cleared}); err != nil {
			return err
		}
	}
	return nil
}
