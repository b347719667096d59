import java.net.URLDecoder;
import java.nio.charset.StandardCharsets;
import java.util.Base64;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import javax.security.auth.callback.Callback;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerToken;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallback;

/** Takes the user and the expiry from a JWT or from MSK's signed URL. It checks no signature. */
public class VendorTokens implements AuthenticateCallbackHandler {
    record Token(String value, String principalName, long lifetimeMs, Set<String> scope, Long startTimeMs)
        implements OAuthBearerToken {}

    public void handle(Callback[] callbacks) {
        for (Callback each : callbacks) {
            if (each instanceof OAuthBearerValidatorCallback callback) {
                Token token = read(callback.tokenValue());
                if (token.lifetimeMs() > System.currentTimeMillis()) {
                    callback.token(token);
                } else {
                    callback.error("invalid_token", null, null);
                }
            }
        }
    }

    private static Token read(String value) {
        if (value.contains(".")) {
            String claims = decode(value.split("\\.")[1]);
            long expiryMs = 1000 * Long.parseLong(find("\"exp\": ?(\\d+)", claims));
            return new Token(value, find("\"sub\": ?\"([^\"@]+)", claims), expiryMs, Set.of(), null);
        }
        String url = URLDecoder.decode(decode(value), StandardCharsets.UTF_8);
        String user = find("Action=kafka-cluster:Connect&.*X-Amz-Credential=(\\w+)/\\d+/eu-west-1/kafka-cluster/", url);
        long expiryMs = System.currentTimeMillis() + 1000 * Long.parseLong(find("X-Amz-Expires=(\\d+)", url));
        return new Token(value, user, expiryMs, Set.of(), null);
    }

    private static String decode(String text) {
        return new String(Base64.getUrlDecoder().decode(text), StandardCharsets.UTF_8);
    }

    private static String find(String pattern, String text) {
        Matcher matcher = Pattern.compile(pattern).matcher(text);
        matcher.find();
        return matcher.group(1);
    }

    public void configure(Map<String, ?> configs, String mechanism, List<AppConfigurationEntry> entries) {}

    public void close() {}
}
