package access

import (
	"fmt"
	"regexp"
)

// role is what an application or a reusable policy is for. It is a part of its name.
type role string

const (
	// roleSignIn is that of an application with the policies rolePeople and roleMachines.
	roleSignIn   role = ""
	rolePeople   role = " people"
	roleMachines role = " machines"
	// roleExempt is that of an application for exempt paths, and of its policy.
	roleExempt role = " exempt paths"
)

// mark says whose an application or a reusable policy is. Neither has a field for a comment, so the mark is the name.
type mark struct {
	policy string
	role   role
	hub    string
}

var markPattern = regexp.MustCompile(`^(\S+)(| people| machines| exempt paths) \[warren/1 hub=(\w+)\]$`)

// String returns the name. Its form is stored, and must never change.
func (m mark) String() string { return fmt.Sprintf("%s%s [warren/1 hub=%s]", m.policy, m.role, m.hub) }

func parseMark(name string) (_ mark, found bool) {
	parts := markPattern.FindStringSubmatch(name)
	if parts == nil {
		return mark{}, false
	}
	return mark{parts[1], role(parts[2]), parts[3]}, true
}

// MadeFor returns the AccessPolicy for which a hub made the application or reusable policy with a name, if it did.
func MadeFor(hubID, name string) (policy string, found bool) {
	m, found := parseMark(name)
	return m.policy, found && m.hub == hubID
}
