package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/tollhouse/tollhouse"
	"github.com/tollhouse/tollhouse/internal/cases"
	"github.com/tollhouse/tollhouse/internal/text"
)

// readCases reads the files and folders in args, and returns the files too.
func readCases(args []string, classFlag string) (files []string, all []cases.Case, err error) {
	if len(args) == 0 {
		return nil, nil, errors.New("no cases: name a JSON Lines or CSV file, or a folder of them")
	}
	class, err := parseClass(classFlag)
	if err != nil {
		return nil, nil, err
	}
	if files, err = cases.Files(args); err == nil {
		all, err = cases.Read(files, class)
	}
	if err != nil {
		return nil, nil, errors.New(text.Printable(err.Error()))
	}
	return files, all, nil
}

func parseClass(flag string) (tollhouse.Class, error) {
	class := tollhouse.Class(strings.ToLower(flag))
	if err := class.Validate(); err != nil {
		return "", fmt.Errorf("--class: %w", err)
	}
	return class, nil
}
