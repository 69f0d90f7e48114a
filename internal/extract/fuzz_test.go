package extract

import (
	"archive/zip"
	"bytes"
	"context"
	"io"
	"testing"
	"time"

	"github.com/tollhouse/tollhouse/internal/text"
)

// fuzz calls a parser without the guard that turns a panic into a damaged file.
func fuzz(f *testing.F, parse func(*reader, []byte) error, seeds ...string) {
	for _, path := range seeds {
		f.Add(sample(f, path).Data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		// The fuzzer takes a longer run for a hang.
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		r := newReader(ctx)
		_ = parse(r, data)
		r.paragraph()
		doc := r.all(nil)
		for i, m := range doc.marks {
			if m.start > len(doc.Text) || i > 0 && m.start < doc.marks[i-1].start {
				t.Fatalf("mark %d is out of order", i)
			}
		}
		doc.Places(ctx, []text.Span{{0, len(doc.Text)}})
	})
}

// fuzzPart puts the input in the place of one part of a zip, past its checksums.
func fuzzPart(f *testing.F, path, part string) {
	data := sample(f, path).Data
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		f.Fatal(err)
	}
	var others []string
	for _, entry := range archive.File {
		packed, err := entry.Open()
		if err != nil {
			f.Fatal(err)
		}
		if content, _ := io.ReadAll(packed); entry.Name == part {
			f.Add(content)
		} else {
			others = append(others, entry.Name, string(content))
		}
	}
	fuzz(f, func(r *reader, content []byte) error {
		return r.zip([]byte(zipped(append([]string{part, string(content)}, others...)...)))
	})
}

func FuzzWord(f *testing.F)         { fuzzPart(f, "writer/harmless.docx", "word/document.xml") }
func FuzzSheet(f *testing.F)        { fuzzPart(f, "calc/harmless.xlsx", "xl/worksheets/sheet1.xml") }
func FuzzSlide(f *testing.F)        { fuzzPart(f, "impress/harmless.pptx", "ppt/slides/slide2.xml") }
func FuzzOpenDocument(f *testing.F) { fuzzPart(f, "calc/harmless.ods", "content.xml") }
func FuzzRTF(f *testing.F)          { fuzz(f, (*reader).rtf, "writer/harmless.rtf") }

func FuzzPDF(f *testing.F) {
	Read(f.Context(), sample(f, "form/harmless.pdf")) // starts the engine
	fuzz(f, (*reader).pdf, "form/harmless.pdf")
}

func FuzzMail(f *testing.F) {
	f.Add([]byte("Subject: =?koi8-r?q?=E1?=\nContent-Type: multipart/mixed; boundary=b\n\n--b\nContent-Transfer-Encoding: base64\n\nSGk=\n--b--\n"))
	fuzz(f, (*reader).mail)
}

func FuzzHTML(f *testing.F) {
	fuzz(f, func(r *reader, data []byte) error {
		HiddenInPage(r.ctx, string(data), []text.Span{{0, len(data) / 2}})
		return r.html(string(data))
	}, "page/harmless.html")
}

func FuzzCalendar(f *testing.F) {
	fuzz(f, func(r *reader, data []byte) error { return r.calendar(data, "") }, "calendar/harmless.ics")
}

func FuzzFile(f *testing.F) {
	f.Add([]byte(gzipped(tarred("a.zip", zipped("b.txt", "caf\xe9")))))
	fuzz(f, func(r *reader, data []byte) error {
		if _, rest := Payload(r.ctx, string(data)); len(rest) != len(data) {
			panic("the rest of a payload changed its length, which moves spans")
		}
		return r.read(File{Data: data})
	})
}
