package accesspolicy

import (
	"fmt"
	"regexp"
	"strings"
)

// segment is a part of a path that no server takes for a step upwards or for several
// parts: it is not all dots, and has no percent sign, semicolon or backslash.
const segment = `\.*[A-Za-z0-9_~:@=+,-][A-Za-z0-9._~:@=+,-]*`

var plainPath = regexp.MustCompile(`^/(` + segment + `/)*(` + segment + `)?$`)

// ExemptPath is a path that needs no sign-in.
type ExemptPath struct {
	Path string
	// IsPrefix says that Path ends with a slash, and that what is below it is exempt too.
	IsPrefix bool
}

// ParseExemptPath reads /healthz or /hooks/*.
func ParseExemptPath(typed string) (ExemptPath, error) {
	exempt := ExemptPath{Path: typed}
	if strings.HasSuffix(typed, "/*") {
		exempt = ExemptPath{Path: strings.TrimSuffix(typed, "*"), IsPrefix: true}
	}
	switch {
	case exempt.Path == "/":
		return ExemptPath{}, fmt.Errorf("%q would exempt the whole hostname", typed)
	case !plainPath.MatchString(exempt.Path):
		return ExemptPath{}, fmt.Errorf("%.80q is not a path like /healthz or /hooks/*", typed)
	}
	return exempt, nil
}

func (e ExemptPath) String() string {
	if e.IsPrefix {
		return e.Path + "*"
	}
	return e.Path
}

// Regexp returns an anchored RE2 expression for the exempt paths. It does not match
// one that an origin might resolve to somewhere else, such as /hooks/../admin, /hooks/..;/admin or /hooks/%2e%2e/admin.
func (e ExemptPath) Regexp() string {
	if e.IsPrefix {
		return "^" + regexp.QuoteMeta(e.Path) + "(" + segment + "/)*(" + segment + ")?$"
	}
	return "^" + regexp.QuoteMeta(e.Path) + "$"
}
