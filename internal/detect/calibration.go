package detect

import (
	_ "embed"
	"encoding/json"
	"math"
	"sync"

	"github.com/tollhouse/tollhouse/internal/detect/model"
)

// calibrationFile is written by training/calibrate.py.
//
//go:embed calibration.json
var calibrationFile []byte

// A calibration turns the networks' logits into a probability of attack.
type calibration struct {
	Gates gates
	// Weights go with the parts of a window's Evidence.
	Weights Evidence
	// Length is what a logit loses as a text grows e times longer, from
	// shortText to longText: a long text has more chances to look odd.
	Length float64
	// Each kind's Bias puts its Cut at 0.5. Doubt and Withhold are logits.
	Kinds [model.Kinds]struct{ Bias, Doubt, Withhold float64 }
	// Low, High and Elevated are what sensitivity and posture add to each limit's logit.
	Low, High, Elevated float64
}

// gates say which network reads what. All but the last are logits of the screener.
type gates struct {
	Study     float32 // from which its second half reads
	Read      float32 // from which the encoders read
	Unsettled float32 // from which a window may not be left unread
	// Alarmed is a high logit of an encoder. A window that would pass even with it is not read.
	Alarmed float64
}

var tuning = sync.OnceValue(func() (c calibration) {
	if err := json.Unmarshal(calibrationFile, &c); err != nil {
		panic("detect: the embedded calibration is broken: " + err.Error())
	}
	return c
})

func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }
