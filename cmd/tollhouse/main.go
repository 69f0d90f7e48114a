// Command tollhouse is a firewall and flight recorder for LLM agents.
package main

import (
	"os"

	"github.com/tollhouse/tollhouse/internal/cli"
)

func main() { os.Exit(cli.Main()) }
