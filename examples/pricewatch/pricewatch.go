// Package pricewatch holds the policy and pages of the example agent that
// "tollhouse demo" runs.
package pricewatch

import "embed"

// Files holds agent.yaml, demo.yaml and the folder of pages.
//
//go:embed agent.yaml demo.yaml pages
var Files embed.FS
