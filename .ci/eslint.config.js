const js = require("@eslint/js");

module.exports = [
  js.configs.recommended,
  {
    languageOptions: { sourceType: "script" },
    rules: {
      eqeqeq: "error",
      "prefer-const": "error",
      // The page's files are joined into one script and share their top-level names, which tsc checks.
      "no-undef": "off",
      "no-unused-vars": ["error", { vars: "local" }],
    },
  },
];
