package agent

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/warren-operator/warren/pkg/internal/ngrok/agent/contract"
)

// Error codes are the n of ERR_NGROK_n.
const (
	codeNoPooling = 18019
	// The codes in this range are all about a traffic policy.
	firstPolicyCode, lastPolicyCode = 2200, 2299
)

const badPolicyAdvice = "ngrok refused the traffic policy"

var endpointQuotaCodes = []int{324, 350, 18010, 18020, 18021}

// knownCodes gives each code a reason. The edge's messages would mislead: that for an ACL's refusal speaks of a policy.
var knownCodes = []struct {
	codes  []int
	reason contract.Reason
	advice string
}{
	{[]int{105, 107, 300, 4018}, contract.AuthtokenRefused, "ngrok refused the agent's authtoken"},
	{[]int{108, 348}, contract.PlanLimit, "the account has as many agents as its plan allows; stop one or upgrade the plan"},
	{endpointQuotaCodes, contract.PlanLimit, "the account has as many endpoints as its plan allows; remove one or upgrade the plan"},
	{[]int{codeNoPooling}, contract.PlanLimit, "sharing a URL needs a plan with endpoint pooling"},
	{[]int{310}, contract.PlanLimit, "the account's plan lacks TCP addresses; upgrade it"},
	{[]int{312}, contract.PlanLimit, "the account's plan lacks tls:// endpoints; upgrade it"},
	{[]int{313, 314}, contract.PlanLimit, "the account's plan lacks domains of your choosing; use its dev domain, or upgrade it"},
	{[]int{315}, contract.PlanLimit, "the account's plan lacks wildcard endpoints; upgrade it"},
	{[]int{9027}, contract.PlanLimit, "the account's plan lacks internal endpoints; upgrade it"},
	{[]int{2256, 2263, 2264, 2265}, contract.PlanLimit, "the traffic policy needs more than the account's plan allows; shorten it or upgrade the plan"},
	{[]int{349, 351}, contract.RateLimited, "the account is adding agents or endpoints too fast, so the agent will try again"},
	{[]int{308, 316, 356}, contract.NotAllowed, "the authtoken's ACL does not cover the URL"},
	{[]int{307, 309, 318, 319, 320, 321, 354}, contract.NotReserved, "reserve the address or domain in this ngrok account"},
	{[]int{334, 18016, 18017}, contract.URLInUse, "another agent or a cloud endpoint is online at the URL; stop it, or pool both"},
	{[]int{9026}, contract.TrafficPolicyError, badPolicyAdvice},
	{[]int{9029, 9031, 9041}, contract.ConfigurationError, "ngrok refused the URL or its binding"},
}

var codePattern = regexp.MustCompile(`ERR_NGROK_(\d+)`)

// codeIn has to read an error's text, because the edge's protocol has no field for the code. The SDK's Error.Code
// reads the text too, but takes the first code in it. The edge's own comes last, after any text that it quotes.
func codeIn(err error) (code int) {
	for _, match := range codePattern.FindAllStringSubmatch(err.Error(), -1) {
		code, _ = strconv.Atoi(match[1])
	}
	return code
}

// newEdgeError types an error from the edge or the SDK, and leaves nothing secret in it.
// Everything else in the agent goes by the result's code or reason.
func newEdgeError(err error, token string) *contract.Problem {
	code := codeIn(err)
	reason, advice := classify(code)
	return &contract.Problem{Reason: reason, Message: advice + ": " + sanitize(err, token), Code: code}
}

func classify(code int) (reason contract.Reason, advice string) {
	if code == 0 {
		return contract.EdgeUnreachable, "the agent has no connection to ngrok"
	}
	for _, known := range knownCodes {
		if slices.Contains(known.codes, code) {
			return known.reason, known.advice
		}
	}
	if code >= firstPolicyCode && code <= lastPolicyCode {
		return contract.TrafficPolicyError, badPolicyAdvice
	}
	return contract.NgrokAPIError, "ngrok refused"
}

// sanitize puts an error from the SDK on one short line, and removes the token, which the edge may have quoted.
func sanitize(err error, token string) string {
	const longest = 400
	if opErr, ok := errors.AsType[*net.OpError](err); ok {
		err = opErr.Err // The full text has a local port, which would change the report at each attempt.
	}
	text := strings.Join(strings.Fields(strings.ReplaceAll(err.Error(), token, "[authtoken]")), " ")
	return strings.ToValidUTF8(text[:min(len(text), longest)], "")
}

func problemf(reason contract.Reason, format string, args ...any) *contract.Problem {
	return &contract.Problem{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func asProblem(err error) *contract.Problem {
	if problem, ok := errors.AsType[*contract.Problem](err); ok || err == nil {
		return problem
	}
	return problemf(contract.ConfigurationError, "%v", err)
}

// outcome returns a metric's label for the result of a connect or a bind.
func outcome(err error) string {
	if err == nil {
		return "success"
	}
	return string(asProblem(err).Reason)
}
