package api

import (
	"embed"
	"fmt"
	"net/http"
	"sync"

	"go.yaml.in/yaml/v3"
)

// openAPIParts are merged into one document. A group of routes describes
// itself in a file of its own, with its paths and components.
//
//go:embed openapi/*.yaml
var openAPIParts embed.FS

func serveOpenAPI(w http.ResponseWriter, _ *http.Request) {
	doc, err := openAPI()
	if err != nil {
		WriteError(w, http.StatusInternalServerError, "internal", err.Error())
		return
	}
	WriteJSON(w, http.StatusOK, doc)
}

var openAPI = sync.OnceValues(func() (map[string]any, error) {
	files, err := openAPIParts.ReadDir("openapi")
	if err != nil {
		return nil, err
	}
	doc := map[string]any{}
	for _, file := range files {
		var part map[string]any
		data, err := openAPIParts.ReadFile("openapi/" + file.Name())
		if err == nil {
			err = yaml.Unmarshal(data, &part)
		}
		if err == nil {
			err = mergeInto(doc, part)
		}
		if err != nil {
			return nil, fmt.Errorf("openapi/%s: %w", file.Name(), err)
		}
	}
	return doc, nil
})

func mergeInto(doc, part map[string]any) error {
	for key, value := range part {
		have, _ := doc[key].(map[string]any)
		more, _ := value.(map[string]any)
		switch {
		case doc[key] == nil:
			doc[key] = value
		case have == nil || more == nil:
			return fmt.Errorf("%s is defined twice", key)
		default:
			if err := mergeInto(have, more); err != nil {
				return fmt.Errorf("%s.%w", key, err)
			}
		}
	}
	return nil
}
