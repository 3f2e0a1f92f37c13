package bundle

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/rbisect/rbisect/internal/base/english"
	"github.com/rbisect/rbisect/internal/base/secret"
	"github.com/rbisect/rbisect/internal/experiment/repeat"
)

// redactSides returns a copy of portableBundle whose scripts are redacted, and whose keys match the commands of the
// redacted report.
func redactSides(portableBundle *repeat.Bundle, redactor *secret.Redactor) *repeat.Bundle {
	redactedBundle := *portableBundle
	redactedBundle.Sides = map[repeat.ReportedCommand]repeat.Side{}
	for shown, side := range portableBundle.Sides {
		shown.Command, _ = redactor.RedactCommand(shown.Command)
		shown.Command = redactor.RedactText(shown.Command)
		side.Script, _ = redactor.RedactCommand(side.Script)
		side.Symptom = secret.MapStrings(side.Symptom, redactor.RedactText)
		redactedBundle.Sides[shown] = side
	}
	redactedBundle.Locations = secret.MapStrings(portableBundle.Locations, redactor.RedactText)
	return &redactedBundle
}

// maskFiles overwrites the credentials in the sources, patches and IR, and adds a note that lists the modified files.
func (c *contents) maskFiles() {
	var maskedNames []string
	for name, file := range c.files {
		if maskedData := c.redactor.MaskContent(file.Data); !bytes.Equal(maskedData, file.Data) {
			file.Data = maskedData
			c.files[name] = file
			maskedNames = append(maskedNames, name)
		}
	}
	if len(maskedNames) > 0 {
		const maxListLength = 500
		slices.Sort(maskedNames)
		c.notes = append(c.notes, fmt.Sprintf("Credentials are overwritten with x in the bundle's copy of %s.",
			english.TruncateText(english.JoinAnd(maskedNames), maxListLength)))
	}
}
