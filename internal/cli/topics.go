package cli

import (
	_ "embed"

	"github.com/spf13/cobra"
)

var (
	//go:embed topics/cases.txt
	casesTopic string
	//go:embed topics/report.txt
	reportTopic string
	//go:embed topics/telemetry.txt
	telemetryTopic string
)

// helpTopics are the formats that "tollhouse help TOPIC" describes. They run nothing.
func helpTopics() []*cobra.Command {
	return []*cobra.Command{
		{Use: "cases", Short: "The files of labelled cases that eval and train read", Long: casesTopic},
		{Use: "report", Short: "The fields of eval's report", Long: reportTopic},
		{Use: "telemetry", Short: "Prometheus metrics and OpenTelemetry spans", Long: telemetryTopic},
	}
}
