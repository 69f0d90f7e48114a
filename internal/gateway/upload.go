package gateway

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/api"
	"github.com/tollhouse/tollhouse/internal/text"
)

var errNoForm = errors.New("the upload is not a whole multipart form, so it cannot be screened: send it as the provider's SDK does")

// upload returns the handler for a route that stores files. A later request
// names only their ids, so this is the one chance to read them.
func (g *gateway) upload(p *provider) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, ok := api.ReadBody(w, r)
		if !ok {
			return
		}
		if err := g.screenUpload(r, body); err != nil {
			p.fail(w, asFailure(err))
			return
		}
		g.send(w, r, p, string(body))
	}
}

func (g *gateway) screenUpload(r *http.Request, body []byte) error {
	files, purpose, err := readUpload(r.Header.Get("Content-Type"), body)
	// These are the developer's own requests and examples, and no document for an agent.
	if err != nil || text.Among(purpose, "batch fine-tune evals") {
		return err
	}
	client := senderOf(r.Header)
	d, err := g.fw.Inspect(r.Context(), tollhouse.Input{
		Class: tollhouse.Ingest, Files: files, Boundary: tollhouse.Boundary{Name: "upload", Hook: "gateway"},
		Thread: cmp.Or(client.thread, client.session, client.id),
	})
	switch {
	case err != nil || d.Action == tollhouse.ActionPass:
		return err
	case d.Cause == tollhouse.OutcomeOutage:
		return &failure{http.StatusServiceUnavailable, "unavailable", "the file could not be screened, so it was not uploaded: retry"}
	}
	return &failure{http.StatusBadRequest, "upload_rejected", "Tollhouse did not upload the file. " + d.Reason}
}

func readUpload(contentType string, body []byte) (files []tollhouse.File, purpose string, _ error) {
	_, params, _ := mime.ParseMediaType(contentType)
	for form := multipart.NewReader(bytes.NewReader(body), params["boundary"]); ; {
		field, err := form.NextRawPart()
		if err == io.EOF && len(files) > 0 { //nolint:errorlint // A wrapped EOF is a form that was cut short.
			return files, purpose, nil
		} else if err != nil {
			return nil, "", errNoForm
		}
		data, err := io.ReadAll(field)
		switch {
		case err != nil:
			return nil, "", errNoForm
		case field.FormName() == "purpose":
			purpose = string(data)
		case field.FormName() == "file", field.FileName() != "":
			files = append(files, tollhouse.File{Name: field.FileName(), MediaType: field.Header.Get("Content-Type"), Data: data})
		}
	}
}
