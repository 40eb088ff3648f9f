package snapshot

import (
	"regexp"
	"strings"
)

// Template is text with variables, written $name or ${name}. $1 to $9 are the groups of Match.Pattern.
type Template string

// The variables of a Template.
const (
	VarScheme = "scheme"
	// VarHost has no port.
	VarHost = "host"
	// VarURI is the path and the query, and VarEscapedURI the same as the value of a query parameter.
	VarURI        = "request_uri"
	VarEscapedURI = "escaped_request_uri"
	// VarEscapedURL is the whole URL as the value of a query parameter.
	VarEscapedURL = "escaped_request_url"
	VarPath       = "uri"
	VarMethod     = "request_method"
)

var variable = regexp.MustCompile(`\$(?:[1-9]|[A-Za-z_]\w*|\{\w+\})`)

// Expand replaces each variable with its value. Values are not expanded in turn.
func (t Template) Expand(value func(name string) string) string {
	if !strings.Contains(string(t), "$") {
		return string(t)
	}
	return variable.ReplaceAllStringFunc(string(t), func(found string) string { return value(strings.Trim(found, "${}")) })
}
