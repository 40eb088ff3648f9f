package cloudplugin

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// ErrOtherProgram is the error for a stanza whose command is not a cloud's plugin.
var ErrOtherProgram = errors.New("the hub does not stand in for this program")

// value is what a stanza gives for a setting, and the name of the option or the variable that gives it.
type value struct{ name, text string }

type values map[*setting]value

// Parse reads the stanza of a kubeconfig whose server has the given host. An error says what the hub does not take from
// a Secret. It may name an option or a variable, but never quotes a value, which may be a credential.
func Parse(plugin *clientcmdapi.ExecConfig, host string) (Request, error) {
	p, err := programOf(plugin)
	if err != nil {
		return nil, err
	}
	given := values{}
	if err := given.readArguments(p, plugin.Args); err != nil {
		return nil, err
	}
	if err := given.readVariables(p, plugin.Env); err != nil {
		return nil, err
	}
	if _, stated := given[awsRegion]; !stated {
		given[awsRegion] = value{text: regionIn(host)}
	}
	return p.request(given)
}

func programOf(plugin *clientcmdapi.ExecConfig) (program, error) {
	// gcloud writes the whole path of a plugin that is not on PATH, and the kubeconfig may be from Windows.
	command := strings.TrimSuffix(plugin.Command[strings.LastIndexAny(plugin.Command, `/\`)+1:], ".exe")
	forms := slices.DeleteFunc(slices.Clone(programs), func(p program) bool { return p.command != command })
	if len(forms) == 1 {
		return forms[0], nil
	}
	for _, form := range forms {
		if len(plugin.Args) > 0 && plugin.Args[0] == form.words[0] {
			return form, nil
		}
	}
	return program{}, ErrOtherProgram
}

func (v values) readArguments(p program, args []string) error {
	var words []string
	for i := 0; i < len(args); i++ {
		if !strings.HasPrefix(args[i], "-") {
			words = append(words, args[i])
			continue
		}
		name, text, hasValue := strings.Cut(args[i], "=")
		s := p.setting(name)
		switch {
		case s == nil:
			return notTaken("option", name, `--?[a-z][-_a-z]{0,40}`)
		case hasValue:
		case s.isSwitch:
			text = "true"
		case i+1 < len(args):
			i++
			text = args[i]
		}
		if err := v.set(s, value{name: name, text: text}); err != nil {
			return err
		}
	}
	if !slices.Equal(words, p.words) {
		return fmt.Errorf("its command line is not `%s` with options", strings.Join(append([]string{p.command}, p.words...), " "))
	}
	return nil
}

func (v values) readVariables(p program, variables []clientcmdapi.ExecEnvVar) error {
	for _, variable := range variables {
		s := p.setting(variable.Name)
		if s == nil || strings.HasPrefix(variable.Name, "-") {
			return notTaken("variable", variable.Name, `\w{1,64}`)
		}
		if variable.Value == "" {
			continue // A template leaves a variable empty to mean that it is not set.
		}
		if err := v.set(s, value{name: variable.Name, text: variable.Value}); err != nil {
			return err
		}
	}
	return nil
}

// set refuses a second, different value. The plugins disagree on which one wins, and a rule may have been written for either.
func (v values) set(s *setting, given value) error {
	if !matchesWhole(s.pattern, given.text) {
		return fmt.Errorf("%s must be %s", given.name, s.expected)
	}
	if earlier, ok := v[s]; ok && earlier.text != given.text {
		return fmt.Errorf("%s and %s give different values", earlier.name, given.name)
	}
	v[s] = given
	return nil
}

// notTaken names an option or a variable only if that looks like a name.
func notTaken(kind, name, pattern string) error {
	if !matchesWhole(pattern, name) {
		return fmt.Errorf("it has a malformed %s", kind)
	}
	return fmt.Errorf("a Secret may not set the %s %s", kind, name)
}

// regionIn returns the region in a host such as ID.gr7.eu-west-1.eks.amazonaws.com, or "".
func regionIn(host string) string {
	if _, domain, _ := strings.Cut(host, "."); strings.Contains(domain, ".amazonaws.com") || strings.HasSuffix(domain, ".api.aws") {
		for label := range strings.SplitSeq(domain, ".") {
			if matchesWhole(regionPattern, label) {
				return label
			}
		}
	}
	return ""
}

// matchesWhole compiles its pattern at each call. Stanzas are read seldom, and every process would pay for compiling them at start.
func matchesWhole(pattern, text string) bool {
	return regexp.MustCompile(`^(?:` + pattern + `)$`).MatchString(text)
}
