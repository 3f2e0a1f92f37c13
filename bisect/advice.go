package bisect

import (
	"github.com/rbisect/rbisect/internal/axes"
	"github.com/rbisect/rbisect/plugins"
)

// Advice is the recommended next step. It is derived only from a failure's findings.
type Advice struct {
	// Owner is the component that most likely has the bug, and Reason is the evidence. Both are empty if unknown.
	Owner  Owner  `json:"owner,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Workarounds lists changes with which a trial did not show this failure.
	Workarounds []string `json:"workarounds,omitempty"`
}

// An Owner is the component that has a bug.
type Owner string

// The values of Owner.
const (
	OwnerCompiler Owner = "compiler"
	OwnerLibrary  Owner = "library"
	OwnerRepro    Owner = "repro"
)

// deriveAdvice returns the advice for failure. inLibrary means that the compiler reports the failure in a file of
// the library.
func deriveAdvice(failure Failure, inLibrary bool) Advice {
	var advice Advice
	advice.Owner, advice.Reason = findOwner(failure, inLibrary)
	for _, name := range failure.AxisNames() {
		advice.Workarounds = append(advice.Workarounds, failure.Axes[name].Workarounds...)
	}
	return advice
}

// findOwner returns the owner and the reason. Its cases are in order of decreasing strength of evidence.
func findOwner(failure Failure, inLibrary bool) (Owner, string) {
	pass, commit, release := failure.Axes[axes.Pass], failure.Axes[axes.Commit], failure.Axes[axes.Toolchain]
	var evidence plugins.Evidence
	if pass.Evidence != nil {
		evidence = *pass.Evidence
	}
	role := plugins.Role("")
	if pass.Pass != nil {
		role = pass.Role
	}
	codeOwner := OwnerRepro
	if commit.Status == plugins.Found || inLibrary {
		codeOwner = OwnerLibrary
	}
	isProgramValid := evidence.Sanitizers == plugins.SanitizersClean && !evidence.StrictAliasing &&
		!evidence.InexactMath
	switch {
	case evidence.Sanitizers != "" && evidence.Sanitizers != plugins.SanitizersClean:
		return codeOwner, "the program has undefined behaviour"
	case failure.Kind == plugins.KindMetric:
		return "", "" // a worse metric may be the accepted cost of an intended change
	case evidence.InvalidAfter != "":
		return OwnerCompiler, "LLVM's own verifier rejects what " + evidence.InvalidAfter + " makes"
	case failure.Kind == plugins.KindCrash:
		return OwnerCompiler, "a compiler should not crash, whatever it is given"
	case failure.Kind == plugins.KindHang && role == plugins.Breaks:
		return OwnerCompiler, "the compiler finishes without " + pass.Name
	case failure.Kind == plugins.KindRun && role == plugins.Breaks && isProgramValid:
		return OwnerCompiler, "optimizing changes the result, and the sanitizers find nothing wrong with the program"
	case failure.Kind == plugins.KindError && role == plugins.Required &&
		(codeOwner == OwnerLibrary || release.FirstBad == ""):
		return codeOwner, "the code relies on an optimization that no compiler promises"
	case commit.Status == plugins.Found && release.FirstBad == "" && release.FirstFixed == "":
		return OwnerLibrary, "one of its commits brought the failure in"
	case commit.Status != plugins.Found && release.FirstBad != "" && release.FirstFixed != "" &&
		len(release.DefaultStandard) == 0:
		return OwnerCompiler, "an older release and a newer one do not have the failure"
	case commit.Status != plugins.Found && role == plugins.Introduces:
		return OwnerCompiler, pass.Name + " writes the unwanted code"
	}
	return "", ""
}
