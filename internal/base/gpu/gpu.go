// Package gpu maps GPU product names to targets, and targets to compatible devices.
package gpu

import (
	"regexp"
	"slices"
	"strings"
)

// DefaultTarget is the target to build for if none is specified. LLVM 13 and later support it.
const DefaultTarget = "gfx90a"

// CommonTargets has one GPU target of each common family.
var CommonTargets = []string{"gfx906", "gfx908", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201"}

// targetsByProduct is compiled from AMD's table of GPU specifications and the table of processors in LLVM's
// AMDGPUUsage.
var targetsByProduct = map[string]string{
	"gfx803":  "MI6 MI8",
	"gfx900":  "MI25",
	"gfx906":  "MI50 MI60 VII",
	"gfx908":  "MI100",
	"gfx90a":  "MI200 MI210 MI250 MI250X",
	"gfx942":  "MI300 MI300A MI300X MI308X MI325X",
	"gfx950":  "MI350X MI355X",
	"gfx1010": "5700 5700XT",
	"gfx1011": "V520",
	"gfx1012": "5500 5500XT W5500",
	"gfx1030": "6800 6800XT 6900XT 6950XT W6800 V620",
	"gfx1031": "6700 6700XT 6750XT",
	"gfx1032": "6600 6600XT 6650XT W6600",
	"gfx1100": "7900XTX 7900XT 7900GRE W7800 W7900",
	"gfx1101": "7700 7700XT 7800XT W7700 V710",
	"gfx1102": "7600 7600XT 7700S",
	"gfx1103": "740M 760M 780M",
	"gfx1150": "880M 890M",
	"gfx1151": "8040S 8050S 8060S 8065S",
	"gfx1152": "820M 840M 860M",
	"gfx1200": "9060 9060XT 9060XTLP",
	"gfx1201": "9070 9070XT 9070GRE R9600D R9700 R9700S",
}

// ryzenProducts has the processors with an integrated GPU in AMD's table. A Radeon may have the same model number.
var ryzenProducts = map[string]string{
	"gfx1103": "3210 5215 5220 5230 5240 7250 7260 9270 77840U",
	"gfx1150": "9365 9465 9HX370 9HX375 9HX470 9HX475",
	"gfx1151": "MAX380 MAX385 MAX390 MAX485 MAX490 MAX+388 MAX+392 MAX+395 MAX+495",
	"gfx1152": "5330 5340 5430 5435 5440 7345 7350 7445 7450",
}

var (
	targetPattern      = regexp.MustCompile(`^(gfx[0-9a-f]{3,4}|gfx\d+(-\d+)?-generic|sm_\d+[a-z]?)(:[a-z]+[+-])*$`)
	ignoredProductText = regexp.MustCompile(`AMD|INSTINCT|RADEON|AI|PRO|RX|GRAPHICS|DUAL SLOT|\b\d+ ?GB|\(TM\)|[ _()™-]`)
)

// ResolveTarget returns the target for gpu, a target name or a product name such as "MI300X" or "Radeon RX 7900 XTX".
func ResolveTarget(gpu string) (string, bool) {
	if lowerName := strings.ToLower(strings.TrimSpace(gpu)); targetPattern.MatchString(lowerName) {
		return lowerName, true
	}
	product := ignoredProductText.ReplaceAllString(strings.ToUpper(gpu), "")
	productTable := targetsByProduct
	if model, ok := strings.CutPrefix(product, "RYZEN"); ok {
		product, productTable = model, ryzenProducts
	}
	for arch, names := range productTable {
		if slices.Contains(strings.Fields(names), product) {
			return arch, true
		}
	}
	return "", false
}

// StripFeatures returns arch without its features: "gfx90a" for "gfx90a:xnack+".
func StripFeatures(arch string) string {
	processor, _, _ := strings.Cut(arch, ":")
	return processor
}

// IsTarget reports whether name is a GPU target, such as "gfx90a:xnack+" or "sm_90".
func IsTarget(name string) bool { return targetPattern.MatchString(name) }
