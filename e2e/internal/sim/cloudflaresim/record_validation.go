package cloudflaresim

import (
	"net/netip"
	"regexp"
	"strings"
	"unicode/utf8"
)

const (
	minTTL        = 60
	maxTTL        = 86400
	maxNameLength = 253
	maxTXTBytes   = 4096
)

// A star below the first label is accepted, but is no wildcard there.
var namePattern = regexp.MustCompile(`^((\*|[a-z0-9_-]{1,63})\.)*[a-z0-9_-]{1,63}$`)

func isName(name string) bool {
	return len(name) <= maxNameLength && namePattern.MatchString(name)
}

func (r Record) validate(plan Plan) error {
	switch {
	case !isName(r.Name):
		return invalidRecord(codeBadRecord, "%q is not a DNS name", r.Name)
	case !r.hasValidContent():
		return invalidRecord(codeBadRecord, "%q is not valid content for a record of type %q", r.Content, r.Type)
	case r.Proxied && !r.leadsToHost():
		return invalidRecord(codeBadRecord, "a %s record cannot be proxied", r.Type)
	case r.TTL != automaticTTL && (r.TTL < minTTL || r.TTL > maxTTL):
		return invalidRecord(codeBadRecord, "the TTL must be %d, or from %d to %d", automaticTTL, minTTL, maxTTL)
	case len(r.Tags) > plan.Tags:
		return invalidRecord(codeTooManyTags, "the plan allows %d tags on a record", plan.Tags)
	case strings.ContainsAny(r.Comment, "\r\n"):
		return invalidRecord(codeBadRecord, "a comment cannot have line breaks")
	case utf8.RuneCountInString(r.Comment) > plan.CommentLength:
		return badRequest(codeCommentTooLong, "the plan allows comments of %d characters", plan.CommentLength)
	}
	return nil
}

func (r Record) hasValidContent() bool {
	switch r.Type {
	case A, AAAA:
		address, err := netip.ParseAddr(r.Content)
		return err == nil && address.Is4() == (r.Type == A)
	case CNAME, NS:
		return isName(r.Content) && r.Content != r.Name
	case TXT:
		return r.Content != "" && len(r.Content) <= maxTXTBytes
	default:
		return false
	}
}

func (r Record) conflictWith(other Record) error {
	switch {
	case r.ID == other.ID || r.Name != other.Name:
		return nil
	case r.leadsToHost() && other.leadsToHost() && (r.Type == CNAME || other.Type == CNAME):
		return badRequest(codeHostTaken, "an A, AAAA or CNAME record already has the name %s", r.Name)
	case (r.Type == NS) != (other.Type == NS):
		return badRequest(codeDelegated, "NS records cannot share the name %s with other types", r.Name)
	case r.Type == other.Type && r.Content == other.Content:
		return badRequest(codeDuplicateRecord, "an identical record already exists")
	}
	return nil
}
