package cli

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/tollhouse/tollhouse/internal/mcpproxy"
	"github.com/tollhouse/tollhouse/internal/outbound"
)

func (a *app) mcpServer(args []string, endpoint string, headers []string) (mcp.Transport, error) {
	switch {
	case (len(args) == 0) == (endpoint == ""):
		return nil, errors.New("name one server: give its command after --, or its address with --url")
	case len(args) > 0 && len(headers) > 0:
		return nil, errors.New("--header is only for --url: a command takes its keys from the environment")
	case len(args) > 0:
		return mcpproxy.Command(args, a.stderr), nil
	}
	u, err := outbound.ParseURL(endpoint)
	if err != nil {
		return nil, fmt.Errorf("--url: %w", err)
	}
	header, err := parseMCPHeaders(headers)
	return mcpproxy.Remote(u, header), err
}

var (
	mcpHeader   = regexp.MustCompile(`^([\w-]+):(.*)$`)
	mcpVariable = regexp.MustCompile(`\$\{\w+\}`)
)

// parseMCPHeaders never quotes a value, which may be a key.
func parseMCPHeaders(lines []string) (header http.Header, err error) {
	header = http.Header{}
	for _, line := range lines {
		m := mcpHeader.FindStringSubmatch(line)
		if m == nil {
			return nil, errors.New("a --header is not one line of the form 'Name: value'")
		}
		header.Add(m[1], mcpVariable.ReplaceAllStringFunc(strings.TrimSpace(m[2]), func(ref string) string {
			value := strings.TrimSpace(os.Getenv(ref[2 : len(ref)-1]))
			if value == "" {
				err = fmt.Errorf("--header %s reads %s, which is not set: set it in the proxy's environment", m[1], ref)
			}
			return value
		}))
	}
	return header, err
}
