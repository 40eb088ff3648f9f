package ngroksim

import (
	"regexp"
	"slices"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
)

// A filter says whether a listing includes a resource.
type filter func(document) (bool, error)

var (
	celEnv = sync.OnceValues(func() (*cel.Env, error) { return cel.NewEnv(macros...) })
	// CEL names its operators like _==_, !_ and @in.
	operatorName = regexp.MustCompile(`^[_!@]`)
)

// parseFilter takes comparisons, in and boolean operators, on the documented fields.
func (k *kind) parseFilter(text string) (filter, error) {
	parsed, program, err := parseCEL(text)
	if err != nil {
		return nil, badFilter("%v", err)
	}
	fields := slices.Concat([]string{"id", "created_at", "description", "metadata"}, k.filterable)
	ast.PreOrderVisit(parsed.NativeRep().Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		switch {
		case e.Kind() == ast.CallKind && !operatorName.MatchString(e.AsCall().FunctionName()):
			err = badFilter("there is no function %s", e.AsCall().FunctionName())
		case e.Kind() == ast.SelectKind && !slices.Contains(fields, e.AsSelect().FieldName()):
			err = badFilter("%s cannot be filtered by %s", k.path, e.AsSelect().FieldName())
		}
	}))
	return func(item document) (bool, error) {
		result, _, err := program.Eval(document{"obj": filterView(item, fields)})
		if err != nil {
			return false, badFilter("%v", err)
		}
		matches, isBool := result.Value().(bool)
		if !isBool {
			return false, badFilter("it is neither true nor false")
		}
		return matches, nil
	}, err
}

func filterView(item document, fields []string) document {
	view := document{}
	for _, field := range fields {
		switch value := item[field].(type) {
		case nil:
			view[field] = ""
		case document:
			view[field] = value["id"]
		default:
			view[field] = value
		}
	}
	if bindings, _ := item["bindings"].([]any); len(bindings) > 0 {
		view["binding"] = bindings[0]
	}
	if principal := item["principal"]; principal != nil {
		view["principal"] = principal
	}
	return view
}

func parseCEL(text string) (*cel.Ast, cel.Program, error) {
	env, err := celEnv()
	if err != nil {
		return nil, nil, err
	}
	parsed, issues := env.Parse(text)
	if issues.Err() != nil {
		return nil, nil, issues.Err()
	}
	program, err := env.Program(parsed)
	return parsed, program, err
}

func badFilter(format string, args ...any) error {
	return badRequest(0, "invalid_cel_expression: "+format, args...)
}
